from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("cases", "0005_freezing"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="is_run",
            field=models.BooleanField(default=False),
        ),
    ]
