from datetime import timedelta
from typing import Any

from django.db import migrations, models
from django.utils import timezone

import supervaize.db.fields


def find_handovers(apps: Any, schema_editor: Any) -> None:
    """Turn what 0.1.0 noted on the calls that carry answers into handovers."""
    requests = apps.get_model("approvals", "ApprovalRequest").objects
    redemptions = apps.get_model("approvals", "Redemption").objects
    calls = apps.get_model("scheduling", "Work").objects.filter(method="human_answer")
    theirs = models.Q(agent__transport="supervaizer") | models.Q(pause__isnull=False)
    now = timezone.now()
    live = models.Q(job__finished_at=None) | models.Q(job__status="failed")
    found = requests.filter(theirs, live | models.Q(redeem_by__gt=now), answer_by_call=True)
    for request in found.select_related("job").iterator(100):
        pause = getattr(request, "pause", None)
        is_handed = (pause and not pause.callback_url and request.status != "pending") or any(
            call.memo.keys() & {"sent", "echoed"} or (call.status == "completed" and not pause)
            for call in calls.filter(question=request.step_id)
        )
        request.by_handover, request.handed_over_at = True, now if is_handed else None
        if request.status == "approved":
            request.redeem_by = request.redeem_by or now + timedelta(days=5 * 365)
        request.save(update_fields=["by_handover", "handed_over_at", "redeem_by"])
        is_spent = redemptions.filter(request=request).exists() or request.revoked_at
        if is_handed and request.status == "approved" and not is_spent:
            ended_well = "completed" in (request.job.status, request.case.status)
            redemptions.create(
                workspace_id=request.workspace_id,
                approval_request_id=request.approval_request_id,
                request=request,
                attempt=f"node:{pause.execution.instance_id}"[:200] if pause else "controller",
                is_handover=True,
                # 0.1.0 let a later round follow one that had been delivered.
                spends_id=bool(request.action_name) and request.is_latest,
                outcome_status="succeeded" if ended_well else "",
                outcome_at=now if ended_well else None,
            )


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0007_handovers"),
        ("compat", "0001_initial"),
        ("scheduling", "0004_destinations"),
    ]

    operations = [
        migrations.AddField(
            model_name="remote",
            name="skills",
            field=supervaize.db.fields.ExactJSONField(default=list),
        ),
        migrations.RunPython(find_handovers, migrations.RunPython.noop),
    ]
