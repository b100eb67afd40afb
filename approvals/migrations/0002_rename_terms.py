from django.db import migrations

import supervaize.db.fields


class Migration(migrations.Migration):
    """Renames an attribute. Its column keeps its name, so the database is not touched."""

    dependencies = [("approvals", "0001_initial")]

    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameField("approvalrequest", "terms", "as_asked"),
                migrations.AlterField(
                    "approvalrequest",
                    "as_asked",
                    supervaize.db.fields.ExactJSONField(db_column="terms", default=dict),
                ),
            ]
        )
    ]
