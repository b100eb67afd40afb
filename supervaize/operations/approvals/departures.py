"""What a member's removal would leave behind, for a manager to see first."""

from dataclasses import dataclass

from django.db.models import F

from approvals.models import ApprovalRequest, Policy
from approvals.people import People, people_of
from approvals.policies import trouble
from supervaize.operations.approvals import standing
from supervaize.protocol.policies import Effect
from supervaize.protocol.statuses import RequestStatus
from supervaize.workspaces import keys
from supervaize.workspaces.models import ApiKey, Membership


@dataclass(frozen=True)
class Departure:
    stranded: list[ApprovalRequest]
    # Those that need more people than would be left.
    short_policies: list[Policy]
    # They approved these, which an agent can still redeem.
    unspent: list[ApprovalRequest]
    # The agents' keys that they made, and may have kept a copy of.
    made_keys: list[ApiKey]


def departure_of(member: Membership) -> Departure:
    workspace, people = member.workspace, people_of(member.workspace)
    left = people.changed({member.pk: None})
    unspent = ApprovalRequest.objects.filter(
        workspace=workspace,
        votes__member_id=member.pk,
        votes__decision=RequestStatus.APPROVED,
        votes__revision=F("revision"),
    ).redeemable()
    return Departure(
        list(standing.stranded_by(workspace, left)),
        [one for one in workspace.policies.all() if _missing(one, left) > _missing(one, people)],
        list(unspent.only("title", "approval_request_id").order_by("pk")),
        list(keys.agent_keys_made_by(member)),
    )


def _missing(policy: Policy, people: People) -> int:
    """How many more people an enabled review policy needs than it has."""
    if not (policy.rule.enabled and policy.rule.effect == Effect.REVIEW):
        return 0
    able, quorum = trouble.head_count(policy, people)
    return max(quorum - able, 0)
