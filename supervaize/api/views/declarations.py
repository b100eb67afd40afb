"""Routes for declared actions."""

from typing import Any

from rest_framework.views import APIView

from approvals.declarations import editing
from approvals.policies.warnings import about_declaration
from supervaize.api.operation import created, operation
from supervaize.api.paging import Paged, each, page, page_of
from supervaize.api.views.policies import AtRevision
from supervaize.operations.approvals import declaring
from supervaize.protocol.base import Message
from supervaize.protocol.declarations import DeclarationRecord, Declare
from supervaize.workspaces.access import Actor


class Declarations(APIView):
    @operation("list_actions", query=Paged, returns=page_of(DeclarationRecord))
    def get(self, actor: Actor, query: Paged) -> Any:
        actor.require_manager("see declared actions")
        found = actor.workspace.declarations.in_force()
        return page(self.request, found, query, "pk", each(editing.record_of))


# Its writes are not keyed, since each request that they withdraw has a transaction of its own.
class OneDeclaration(APIView):
    @operation("get_action", query=AtRevision, returns=DeclarationRecord)
    def get(self, actor: Actor, name: str, query: AtRevision) -> Any:
        """Read a declaration. With `revision`, read it as it was, even if it has been deleted."""
        return editing.record_of(editing.find_declaration(actor, name, query.revision))

    @operation(
        "declare_action",
        body=Declare,
        needs_body=True,
        returns=DeclarationRecord,
        statuses=(200, 201),
        keyed=False,
    )
    def put(self, actor: Actor, name: str, body: Declare) -> Any:
        """Declare an action's arguments and, with `run`, have the server carry it out."""
        saved, is_new = declaring.declare(actor, name, body)
        return created({**editing.record_of(saved), "warnings": about_declaration(saved)}, is_new)

    @operation("delete_action", body=Message, returns=DeclarationRecord, keyed=False)
    def delete(self, actor: Actor, name: str, body: Message) -> Any:
        """Delete a declaration, with its secrets. What the server has not sent is withdrawn."""
        return editing.record_of(declaring.delete(actor, name))
