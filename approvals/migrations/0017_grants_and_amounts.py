import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0016_bar_later_members"),
        ("cases", "0006_runs_and_grants"),
        ("workspaces", "0011_recall_sign_ons_and_removals"),
    ]

    operations = [
        migrations.AddField(
            model_name="approvalrequest",
            name="amounts",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.AddField(
            model_name="approvalrequest",
            name="grant_id",
            field=models.CharField(blank=True, default="", max_length=50),
        ),
        migrations.AddField(
            model_name="redemption",
            name="tool_error",
            field=models.BooleanField(default=False),
        ),
        migrations.CreateModel(
            name="Grant",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("public_id", models.CharField(max_length=50, unique=True)),
                ("action_name", models.CharField(max_length=200)),
                ("member_id", models.BigIntegerField()),
                ("username", models.TextField()),
                ("count", models.PositiveIntegerField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("expires_at", models.DateTimeField()),
                ("end_reason", models.TextField(blank=True)),
                (
                    "job",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="grants",
                        to="cases.job",
                    ),
                ),
                (
                    "request",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="grant_given",
                        to="approvals.approvalrequest",
                    ),
                ),
                (
                    "workspace",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="grants",
                        to="workspaces.workspace",
                    ),
                ),
            ],
            options={
                "indexes": [
                    models.Index(fields=["workspace", "expires_at"], name="grant_by_expiry")
                ],
            },
        ),
    ]
