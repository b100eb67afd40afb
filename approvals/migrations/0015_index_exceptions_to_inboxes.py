"""Drop the index's prefixed exceptions. A recount then stores them again, as `Tally` gives them."""

from typing import Any

from django.db import migrations, models
from django.utils import timezone


def index_again(apps: Any, schema_editor: Any) -> None:
    addressees = apps.get_model("approvals", "Addressee").objects
    addressees.filter(key__regex=r"^(barred|excluded|voted|again):").delete()
    pending = apps.get_model("approvals", "ApprovalRequest").objects.filter(
        status="pending", has_requirements=True
    )
    now = timezone.now()
    for workspace in pending.order_by().values_list("workspace", flat=True).distinct():
        apps.get_model("scheduling", "Work").objects.create(
            workspace_id=workspace,
            kind="recount",
            queue="quick",
            scheduled_at=now,
            due_at=now,
            arguments={"after": 0},
        )


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0014_give_thresholds_their_currency"),
        ("scheduling", "0006_slack_and_account_mail"),
    ]

    operations = [
        migrations.AddField("addressee", "is_exception", models.BooleanField(default=False)),
        migrations.AddField("approvalrequest", "withdrawn", models.BooleanField(default=False)),
        migrations.AddField(
            "redemption", "key_prefix", models.CharField(blank=True, default="", max_length=20)
        ),
        migrations.RemoveField("vote", "covered_id"),
        migrations.RunPython(index_again),
    ]
