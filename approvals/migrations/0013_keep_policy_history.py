"""Fill in each policy's earlier rules from the audit trail."""

from collections import defaultdict
from typing import Any

from django.db import migrations
from pydantic import ValidationError

from supervaize.protocol.policies import PolicyRule


def keep_history(apps: Any, schema_editor: Any) -> None:
    model = apps.get_model("approvals", "PolicyVersion")
    for workspace in apps.get_model("workspaces", "Workspace").objects.all():
        history = _history_of(workspace)
        for policy in workspace.policies.all():
            by_revision = history[policy.name]
            saves = by_revision[policy.revision]
            current = {**(saves[-1] if saves else {}), "definition": policy.definition}
            if len(saves) > 1:
                # It was deleted and made again, and requests name both rules by this number.
                policy.revision = max(by_revision) + 1
                policy.save(update_fields=["revision"])
            by_revision[policy.revision] = [current]
        model.objects.bulk_create(
            (
                model(workspace=workspace, name=name, revision=revision, **_only(saves))
                for name, by_revision in history.items()
                for revision, saves in by_revision.items()
            ),
            batch_size=200,
        )


def _history_of(workspace: Any) -> dict[str, dict[int, list[dict[str, Any]]]]:
    """By name and revision, each rule that was saved under that number."""
    history: dict[str, dict[int, list[dict[str, Any]]]] = defaultdict(lambda: defaultdict(list))
    revisions: dict[str, int] = defaultdict(int)
    events = workspace.audit_events.filter(event__in=("policy.created", "policy.changed"))
    for event in events.order_by("sequence").iterator(200):
        name = event.subject
        revisions[name] = 1 if event.event == "policy.created" else revisions[name] + 1
        saved = {"saved_by": event.actor.removeprefix("user:"), "saved_at": event.at}
        history[name][revisions[name]].append({**saved, "definition": event.details["after"]})
    return history


def _only(saves: list[dict[str, Any]]) -> dict[str, Any]:
    """The one rule that had a number. With several, or one that masking broke, none is kept."""
    try:
        PolicyRule.model_validate(saves[-1]["definition"])
    except ValidationError:
        return {**saves[-1], "definition": None}
    return saves[0] if len(saves) == 1 else {**saves[-1], "definition": None}


class Migration(migrations.Migration):
    dependencies = [("approvals", "0012_policy_versions_and_units")]

    operations = [migrations.RunPython(keep_history)]
