from django.db import migrations

import supervaize.db.fields


class Migration(migrations.Migration):
    """Renames an attribute. Its column keeps its name, so the database is not touched."""

    dependencies = [("scheduling", "0001_initial")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameField("work", "setbacks", "failures"),
                migrations.AlterField(
                    "work",
                    "failures",
                    supervaize.db.fields.ExactJSONField(db_column="setbacks", default=dict),
                ),
            ]
        )
    ]
