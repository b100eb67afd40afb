from django.db import migrations, models

import cases.models


class Migration(migrations.Migration):
    dependencies = [
        ("cases", "0001_initial"),
    ]

    operations = [
        migrations.AlterField(
            model_name="agent",
            name="transport",
            field=models.CharField(
                choices=cases.models.transport_choices, default="none", max_length=20
            ),
        ),
    ]
