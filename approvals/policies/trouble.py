"""Policies that need a manager: they cannot work, or have met requests that they cannot check."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from django.utils import timezone
from django.utils.translation import gettext as _

from approvals.models import ApprovalRequest, Policy
from approvals.people import People, people_of
from approvals.policies import checking, routing
from approvals.policies.doubts import Cause, Doubt
from approvals.requirements import Unmeetable
from supervaize.db import transactions
from supervaize.protocol.policies import Effect
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail
from supervaize.workspaces.models import Workspace

_SHOWN_FOR = timedelta(days=7)
_REQUESTS_READ = 1000
_DOUBTS_SHOWN = 3


@dataclass(frozen=True)
class Trouble:
    policy: Policy
    badge: str
    # The cause, and the remedy if there is one.
    words: str
    # The latest request that it could not check.
    request: ApprovalRequest | None = None


class Troubles:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._people = workspace, people_of(workspace)

    def of_all(self) -> list[Trouble]:
        return [one for policy in self._workspace.policies.all() for one in self.of(policy)]

    def of(self, policy: Policy) -> list[Trouble]:
        if not policy.rule.enabled:
            return []
        found = []
        if cause := why_it_cannot_work(policy, self._people):
            found.append(Trouble(policy, "unmeetable", cause))
        doubts = self._doubts.get((policy.name, policy.revision), {})
        for doubt, request in list(doubts.items())[:_DOUBTS_SHOWN]:
            said = _("In a recent request, %s.") % doubt
            found.append(Trouble(policy, "unchecked", f"{said} {doubt.remedy}", request))
        return found

    @cached_property
    def _doubts(self) -> dict[tuple[str, int], dict[Doubt, ApprovalRequest]]:
        """Each policy's recent doubts, with the latest request for each, by name and revision."""
        in_doubt = self._workspace.requests.filter(policy_doubts__isnull=False).order_by("-pk")
        since = timezone.now() - _SHOWN_FOR
        found: dict[tuple[str, int], dict[Doubt, ApprovalRequest]] = {}
        for request in in_doubt.only("workspace", "created_at", "policy_doubts")[:_REQUESTS_READ]:
            for one in request.policy_doubts if request.created_at > since else ():
                doubt = Doubt(Cause(one["cause"]), one["argument"], one["currency"])
                found.setdefault((one["name"], one["revision"]), {}).setdefault(doubt, request)
        return found


@contextmanager
def recording_refusals(actor: Actor) -> Iterator[None]:
    """Audit a request that a policy makes impossible. Enter it outside the asking's transaction."""
    try:
        yield
    except Unmeetable as error:
        if error.policy and actor.agent_slugs:
            _record(actor, error.policy, error.cause)
        raise


def why_it_cannot_work(policy: Policy, people: People) -> str:
    """Why an enabled policy can never match, or refuses what it matches. Empty if neither."""
    if faults := checking.faults_of(policy.rule):
        return faults[0][1]
    able, quorum = head_count(policy, people) if policy.rule.effect == Effect.REVIEW else (0, 0)
    if able < quorum:
        words = _("It needs %(quorum)d people and has %(able)d, so all that it matches is refused.")
        return words % {"quorum": quorum, "able": able}
    if policy.refused_at and timezone.now() - policy.refused_at < _SHOWN_FOR:
        return _("It has refused a request. %s") % policy.refusal
    return ""


def head_count(policy: Policy, people: People) -> tuple[int, int]:
    """How many members could approve for a policy, and how many must, where it is shortest."""
    stages = routing.requirements_of(policy, people)
    able = [{one for one in people.named_by(item) if one.may_decide} for item in stages]
    # A request that anyone may decide waits for the first reviewer to join.
    needed = [item.quorum if item.is_restricted else 0 for item in stages]
    counts = [*zip(map(len, able), needed, strict=True), (len(set().union(*able)), sum(needed))]
    return min(counts, key=lambda count: count[0] - count[1])


@transactions.atomic()
def _record(actor: Actor, name: str, cause: str) -> None:
    actor.workspace.lock()
    trail.record(actor, "policy.refused_request", name, cause=cause)
    actor.workspace.policies.filter(name=name).update(refused_at=timezone.now(), refusal=cause)
