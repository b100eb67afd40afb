from typing import Any

from approvals import records
from approvals.models import ApprovalRequest
from supervaize.operations.jobs import deadlines
from supervaize.protocol.statuses import RequestStatus
from supervaize.workspaces.commands import CommandGroup

_IN_TABLE = ("workspace", "approval_request_id", "agent", "kind", "status", "expires_at", "title")


class Command(CommandGroup):
    help = "List requests, and expire overdue ones."

    def add_verbs(self) -> None:
        self.listing(self.list_all).add_argument("--status", choices=list(map(str, RequestStatus)))
        self.verb("expire", self.expire).add_argument("slug", metavar="SLUG", nargs="?")

    def list_all(self, slug: str | None, as_json: bool, status: str | None, **_: Any) -> None:
        """List the latest round of each request."""
        found = ApprovalRequest.objects.filter(**self.scope(slug), is_latest=True).order_by("pk")
        found = found.filter(status=status) if status else found
        rows = [
            request.workspace.mask.record(
                {"workspace": request.workspace.slug, **records.request_record(request)}
            )
            for request in records.for_records(found).select_related("workspace")
        ]
        if not as_json:
            rows = [{key: str(row[key])[:80] for key in _IN_TABLE} for row in rows]
        self.show(rows, as_json=as_json)

    def expire(self, slug: str | None, **_: Any) -> None:
        """Expire what is overdue now, as workers do by themselves."""
        count = deadlines.expire_overdue(ApprovalRequest.objects.filter(**self.scope(slug)))
        self.stdout.write(f"Expired {count} request(s).")
