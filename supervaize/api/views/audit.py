"""Routes for the audit trail: a feed to follow, and signed exports."""

from functools import partial
from typing import Any

from django.db.models import QuerySet
from django.http import HttpResponse, StreamingHttpResponse
from drf_spectacular.types import OpenApiTypes
from pydantic import Field
from rest_framework.views import APIView

from approvals import activity
from cases import agents
from supervaize.api.operation import operation
from supervaize.api.paging import InPeriod, Paged, each, page, page_of
from supervaize.protocol import exact_json
from supervaize.protocol.audit import AuditRecord
from supervaize.protocol.errors import Forbidden
from supervaize.protocol.values import Name
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail
from supervaize.workspaces.audit.periods import Period
from supervaize.workspaces.models import AuditEvent


class Following(Paged, InPeriod):
    after: int = Field(0, ge=0, lt=2**63, description="The last sequence that you have.")
    agent: Name | None = Field(None, description="Only the events by or about this agent.")


class Events(APIView):
    @operation("list_audit_events", query=Following, returns=page_of(AuditRecord))
    def get(self, actor: Actor, query: Following) -> Any:
        """Events in order. They commit in that order, so a reader who follows misses none."""
        workspace, period = actor.workspace, _period_for(actor, query)
        events: QuerySet[AuditEvent] = workspace.audit_events.all()
        if query.agent is not None:
            events = activity.events_of(agents.find_agent(actor, query.agent))
        events = events.filter(period.holds("at"), sequence__gt=query.after)
        as_line = partial(trail.as_line, workspace)
        found = page(self.request, events, query, "sequence", each(as_line))
        # As it is: masking it again, for a secret that was set since, would break the hashes.
        return HttpResponse(exact_json.dumps(found), "application/json")


class Export(APIView):
    @operation(
        "export_audit", query=InPeriod, returns=OpenApiTypes.STR, media_type="application/jsonl"
    )
    def get(self, actor: Actor, query: InPeriod) -> Any:
        """The signed export, which `supervaize audit verify` checks."""
        lines = trail.export(actor.workspace, _period_for(actor, query))
        return StreamingHttpResponse(lines, content_type="application/jsonl")


def _period_for(actor: Actor, query: InPeriod) -> Period:
    if actor.membership is None:
        raise Forbidden("Only a member's key can read the audit trail.")
    return Period.read(query.since, query.until)
