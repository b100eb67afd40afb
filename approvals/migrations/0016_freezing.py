from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0015_index_exceptions_to_inboxes"),
    ]

    operations = [
        migrations.AddField(
            model_name="approvalrequest",
            name="withdrawn",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="redemption",
            name="key_prefix",
            field=models.CharField(blank=True, default="", max_length=20),
        ),
    ]
