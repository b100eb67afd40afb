"""Give each request that has already ended its summary."""

from typing import Any

from django.db import migrations

from approvals.actions import totals
from approvals.actions.tree import Tree
from approvals.summaries import facts_of
from supervaize.workspaces import masking


@masking.applied(masking.NOTHING)
def summarise(apps: Any, schema_editor: Any) -> None:
    alias, summary = schema_editor.connection.alias, apps.get_model("approvals.Summary")
    requests = apps.get_model("approvals.ApprovalRequest").objects.using(alias)
    ended = requests.filter(decided_at__isnull=False).defer("payload", "description", "form")
    ended, last = ended.select_related("agent").prefetch_related("votes").order_by("pk"), 0
    while batch := list(ended.filter(pk__gt=last)[:200]):
        summary.objects.using(alias).bulk_create(
            summary(
                workspace_id=request.workspace_id,
                request_key=request.pk,
                decided_at=request.decided_at,
                facts=facts_of(request, request.votes.all(), _amounts_of(request)),
            )
            for request in batch
        )
        last = batch[-1].pk


def _amounts_of(request: Any) -> list[dict[str, Any]]:
    schema = request.as_asked.get("arguments_schema")
    return totals.as_facts(Tree(request.arguments or {}, schema)) if schema else []


class Migration(migrations.Migration):
    dependencies = [("approvals", "0020_erasing")]

    operations = [migrations.RunPython(summarise, migrations.RunPython.noop)]
