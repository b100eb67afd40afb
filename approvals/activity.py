"""What an agent did in a period: its requests, its money in all, and its audit events."""

from collections import defaultdict
from dataclasses import dataclass, field
from decimal import Decimal

from django.db.models import Q, QuerySet, Value
from django.db.models.functions import StrIndex, Substr

from approvals.actions.money import EXACT, Amount
from approvals.actions.totals import totals_in
from approvals.models import ApprovalRequest, RequestQuerySet
from cases.models import Agent
from supervaize.protocol.statuses import RequestStatus
from supervaize.workspaces.audit.periods import Period
from supervaize.workspaces.models import AuditEvent

MOST_ADDED_UP = 5000
STAGES = ("asked", "approved", "succeeded", "unknown")


@dataclass
class Total:
    """The sums of one argument of one action, in one currency. Nothing is added across those."""

    action: str
    argument: str
    currency: str
    # If not, the sums are of the numbers as they were sent.
    is_unit_known: bool
    sums: dict[str, Decimal] = field(default_factory=lambda: defaultdict(Decimal))

    @property
    def amounts(self) -> list[Amount]:
        return [Amount(self.sums[stage], self.currency) for stage in STAGES]


def requests_of(agent: Agent, period: Period) -> RequestQuerySet:
    """Each round that was asked or redeemed in the period, newest first."""
    during = period.holds("created_at") | period.holds("redemption__redeemed_at")
    found = ApprovalRequest.objects.filter(during, agent=agent)
    return (
        found.select_related("redemption").defer("payload", "description", "form").order_by("-pk")
    )


def totals_of(requests: RequestQuerySet) -> list[Total]:
    totals: dict[tuple[str, str, str, bool], Total] = {}
    for request in requests[:MOST_ADDED_UP].iterator(100):
        tree, spent = request.argument_tree(), request.redemption_or_none
        reached = ["approved"] if request.status == RequestStatus.APPROVED else []
        reached += ["unknown" if spent.tool_error else spent.ending] if spent else []
        proposed = tree.with_value(request.proposed_arguments) if request.is_edited else tree
        for stages, source in ((["asked"], proposed), (reached, tree)):
            for measure, number in totals_in(source).items():
                key = (request.action_name, *measure)
                sums = totals.setdefault(key, Total(*key)).sums
                sums |= {stage: EXACT.add(sums[stage], number) for stage in stages}
    return [totals[key] for key in sorted(totals)]


def events_of(agent: Agent) -> QuerySet[AuditEvent]:
    """The events that an agent caused, and those about it, its requests, its jobs or its calls."""
    events, slug = agent.workspace.audit_events, agent.slug
    own, jobs = Q(actor=f"agent:{slug}"), agent.jobs.values("job_id")
    # Once a request is pruned, only the trail knows whose it was.
    asked = events.filter(own, event="request.asked").values("subject")
    requests = Q(subject__in=agent.requests.values("approval_request_id")) | Q(subject__in=asked)
    grants = agent.workspace.grants.filter(job__agent=agent)
    first_part = Substr("subject", 1, StrIndex("subject", Value("/")) - 1)
    steps = events.filter(event__startswith="schedule.", subject__contains="/")
    return events.filter(
        own
        | Q(event__startswith="agent.", subject=slug)
        | Q(event__in=("workspace.frozen", "workspace.unfrozen", "workspace.restored"))
        | Q(event__startswith="recurrence.", subject__startswith=f"{slug}/")
        | ((Q(event__startswith="request.") | Q(event__startswith="redemption.")) & requests)
        | Q(event__startswith="grant.", subject__in=grants.values("public_id"))
        | Q(event__startswith="job.", subject__in=jobs)
        | Q(event__startswith="work.", subject__in=agent.work.values("public_id"))
        | Q(pk__in=steps.annotate(job=first_part).filter(job__in=jobs).values("pk"))
    )
