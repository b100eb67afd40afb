from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("scheduling", "0006_slack_and_account_mail"),
    ]

    operations = [
        migrations.AddField(
            model_name="work",
            name="dismissal",
            field=models.TextField(blank=True, default=""),
        ),
    ]
