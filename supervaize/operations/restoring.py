"""Keeping a restored workspace from doing again what its backup has forgotten."""

from datetime import datetime

from django.db.models import Q
from django.utils import timezone

from approvals.notifications import notifying
from scheduling.models import OUTSTANDING
from supervaize.db import transactions
from supervaize.operations import freezing
from supervaize.operations.approvals import sending
from supervaize.operations.work import failures
from supervaize.protocol.values import format_time
from supervaize.workspaces import rules
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail
from supervaize.workspaces.models import Workspace


@transactions.atomic()
def note_restore(workspace: Workspace, *, freezes: bool) -> datetime:
    """Audit a restore, and freeze the workspace. Returns the last time that its backup knows of."""
    actor, last = Actor.operator(workspace), workspace.audit_events.order_by("sequence").last()
    known_until = last.at if last else workspace.created_at
    trail.record(
        actor, "workspace.restored", workspace.slug, last_event_at=format_time(known_until)
    )
    if freezes:
        freezing.for_each_unsent(workspace, None, sending.doubt_after_restore)
        _set_aside_what_may_have_run(workspace)
        stored = freezing.freeze(actor, None, "It was restored from a backup.")
        # An earlier restore's losses may not have been checked yet.
        known_until = stored.restored_to = stored.restored_to or known_until
        stored.save(update_fields=["restored_to"])
        workspace.restored_at, workspace.policies_paused = timezone.now(), True
        workspace.save(update_fields=["restored_at", "policies_paused"])
        rules.changed(workspace)
    return known_until


@transactions.atomic()
def resume_policies(actor: Actor) -> bool:
    """Let policies and grants approve again after a restore. Returns whether they were paused.

    Unfreezing does not: the backup lacks the ids that were first paid after it, and a policy would
    approve those again.
    """
    actor.require_manager("resume policies")
    actor.require_recent_sign_on("resume policies")
    workspace = actor.workspace
    workspace.lock()
    paused = Workspace.objects.filter(pk=workspace.pk, policies_paused=True)
    was_paused, workspace.policies_paused = bool(paused.update(policies_paused=False)), False
    if was_paused:
        trail.record(actor, "workspace.policies_resumed", workspace.slug)
        notifying.update_all_slack(workspace)
        notifying.alert_managers(
            workspace, f"Policies approve again: workspace {workspace.slug}", f"By {actor.name}."
        )
    return was_paused


def _set_aside_what_may_have_run(workspace: Workspace) -> None:
    """Deal with the stored calls. A timer that is overdue checks `restored_at` when it fires."""
    own = workspace.work.filter(job__agent__in=freezing.able_to_repeat(workspace))
    outstanding = own.setting_agents_going().filter(status__in=OUTSTANDING)
    for work in outstanding.filter(Q(attempts__gt=0) | Q(due_at__lte=timezone.now())):
        failures.set_aside(work)
