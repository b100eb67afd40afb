"""A workspace's members, policies and channels, kept in memory for as long as they stay the same.

So their number adds nothing to the cost of a request. A transaction that changes them must read
them from the database instead.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from typing import Any, TypeVar

from django.contrib.auth.models import User
from django.db.models import OuterRef, QuerySet, Subquery
from django.db.models.signals import post_save
from django.dispatch import Signal, receiver

from supervaize.db import transactions
from supervaize.db.prepared import Prepared
from supervaize.workspaces.audit import trail
from supervaize.workspaces.models import AuditHead, Workspace, new_version

_Part = TypeVar("_Part")

# Sent inside the transaction that changes who may decide.
people_changed = Signal()


class Rules:
    def __init__(self, workspace: int, version: str) -> None:
        self.workspace, self.version = workspace, version
        self._parts: dict[Callable[[int], Any], Any] = {}

    def get(self, load: Callable[[int], _Part]) -> _Part:
        """What `load` reads for this workspace. Callers share it, and must not change it."""
        if load not in self._parts:
            self._parts[load] = load(self.workspace)
        part: _Part = self._parts[load]
        return part


def current(workspace: Workspace) -> Rules:
    """The rules as they stood a moment ago, for showing and telling. To decide, use `relied_on`."""
    # The version that was read with an API key serves once, so that a retry reads it again.
    version, workspace.rules_version = workspace.rules_version, None
    return _rules(workspace.pk, version or _head(workspace.pk)[0].rules_version)


def version_of_its_workspace() -> Subquery:
    """The rules' version, to read along with a row and so spare `current` its query."""
    heads = AuditHead.objects.filter(workspace=OuterRef("workspace"))
    return Subquery(heads.values("rules_version"))


def relied_on(workspace: Workspace) -> Rules:
    """The rules, for a transaction that must not commit if they have changed meanwhile.

    So a member who was removed a moment ago is refused, and a deleted policy approves nothing.
    Under `transactions.retried`, it then runs again while further changes wait.
    """
    for check in trail.checks_at_commit():
        if isinstance(check, _Unchanged) and check.workspace.pk == workspace.pk:
            return check.rules
    rules = current(workspace)
    trail.check_at_commit(workspace, _Unchanged(workspace, rules))
    return rules


@dataclass(frozen=True)
class _Unchanged:
    workspace: Workspace
    rules: Rules

    def __call__(self, head: AuditHead) -> None:
        if head.rules_version != self.rules.version:
            cause = "Members or policies changed a moment ago. Send it again."
            raise transactions.Overtaken(cause, lock=self.workspace.lock_settings)


def changed(workspace: Workspace, *, who_decides: bool = False) -> None:
    """Say that this transaction changes members, teams, cover, policies or channels.

    With `who_decides`, pending requests are counted again too.
    """
    transactions.before_commit(_replace_versions, workspace)
    if who_decides:
        people_changed.send(None, workspace=workspace)


def _replace_versions(workspaces: list[Workspace]) -> None:
    for workspace in sorted(set(workspaces), key=attrgetter("pk")):
        workspace.lock_settings()
        AuditHead.objects.filter(workspace=workspace).update(rules_version=new_version())
    for workspace in workspaces:
        workspace.rules_version = None


_rules = lru_cache(maxsize=256)(Rules)


@Prepared
def _head(workspace: int) -> QuerySet[AuditHead]:
    return AuditHead.objects.filter(workspace=workspace).only("rules_version")


@receiver(post_save, sender=User)
def _follow_login(instance: User, update_fields: frozenset[str] | None, **_: Any) -> None:
    """A login spans workspaces, and whether it is active matters in each."""
    if update_fields is None or update_fields - {"last_login", "password"}:
        for workspace in Workspace.objects.filter(memberships__user=instance):
            changed(workspace, who_decides=True)
