"""Routes for recurring jobs."""

from typing import Any

from rest_framework.views import APIView

from cases import agents
from supervaize.api.operation import created, operation
from supervaize.api.paging import Paged, each, page, page_of
from supervaize.operations.jobs import recurrences
from supervaize.operations.jobs.records import recurrence_record
from supervaize.protocol.recurrences import RecurrenceRecord, RecurrenceRule
from supervaize.workspaces.access import Actor


class Recurrences(APIView):
    @operation("list_recurrences", query=Paged, returns=page_of(RecurrenceRecord))
    def get(self, actor: Actor, slug: str, query: Paged) -> Any:
        found = agents.find_agent(actor, slug).recurrences.select_related("timer")
        return page(self.request, found, query, "pk", each(recurrence_record))


class OneRecurrence(APIView):
    @operation("get_recurrence", returns=RecurrenceRecord)
    def get(self, actor: Actor, slug: str, name: str) -> Any:
        return recurrence_record(recurrences.find_recurrence(actor, slug, name))

    @operation(
        "save_recurrence",
        body=RecurrenceRule,
        needs_body=True,
        returns=RecurrenceRecord,
        statuses=(200, 201),
    )
    def put(self, actor: Actor, slug: str, name: str, body: RecurrenceRule) -> Any:
        """Create or replace a rule by which the server starts the agent's job."""
        if actor.membership:
            stored = agents.find_agent(actor, slug).recurrences.filter(name=name).first()
            body.fields = actor.workspace.mask.unmasked(body.fields, stored and stored.rule.fields)
        recurrence, is_new = recurrences.save_recurrence(actor, slug, name, body)
        return created(recurrence_record(recurrence), is_new)

    @operation("delete_recurrence", returns=RecurrenceRecord)
    def delete(self, actor: Actor, slug: str, name: str) -> Any:
        """End a recurrence. The jobs that it started stay, and run on."""
        record = recurrence_record(recurrences.find_recurrence(actor, slug, name))
        recurrences.delete_recurrence(actor, slug, name)
        return {**record, "next_runs": []}
