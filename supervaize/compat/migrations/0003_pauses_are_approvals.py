"""0.1.0 took a pause with options for a clarification. One that is pending becomes an approval."""

from typing import Any

from django.db import migrations


def make_approvals(apps: Any, schema_editor: Any) -> None:
    apps.get_model("approvals", "ApprovalRequest").objects.filter(
        pause__isnull=False, kind="clarification", status="pending"
    ).update(kind="approval")


class Migration(migrations.Migration):
    dependencies = [("compat", "0002_handovers")]

    operations = [migrations.RunPython(make_approvals)]
