"""Routes for grants. One is given with a decision."""

from typing import Any

from rest_framework.views import APIView

from supervaize.api.operation import operation
from supervaize.api.paging import Paged, each, page, page_of
from supervaize.operations.approvals import granting
from supervaize.protocol.grants import GrantRecord
from supervaize.workspaces.access import Actor


class GrantFilter(Paged):
    job_id: str | None = None


class Grants(APIView):
    @operation("list_grants", query=GrantFilter, returns=page_of(GrantRecord))
    def get(self, actor: Actor, query: GrantFilter) -> Any:
        """The grants that are in force, oldest first."""
        found = granting.visible_to(actor).filter(**query.filters(job_id="job__job_id"))
        return page(self.request, found.in_force(), query, "pk", each(granting.grant_record))


class OneGrant(APIView):
    @operation("end_grant", returns=GrantRecord)
    def delete(self, actor: Actor, grant_id: str) -> Any:
        """End a grant. What it has approved stays approved."""
        return granting.grant_record(granting.end_grant(actor, grant_id))
