"""Members' comments on a request."""

from django.db.models import QuerySet

from approvals.models import ApprovalRequest, Comment
from approvals.notifications import notifying
from supervaize.db import transactions
from supervaize.db.serializer import Serializer
from supervaize.operations.approvals import requests
from supervaize.protocol.errors import Forbidden
from supervaize.protocol.members import CommentRecord, NewComment
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail

comment_record = Serializer(CommentRecord, Comment, {"round": "request.round"})


def require_member(actor: Actor) -> None:
    if actor.membership is None:
        raise Forbidden("Comments are for members. An agent's key can neither read nor add one.")


@transactions.atomic()
def add_comment(actor: Actor, request_id: str, new: NewComment) -> Comment:
    """Add a comment to the latest round. One that repeats the member's last adds nothing."""
    require_member(actor)
    job, request = requests.lock_request(actor, request_id)
    said = (str(actor.membership), new.text)
    last = request.comments.order_by("pk").last()
    if last and (last.username, last.text) == said:
        return last
    trail.record(actor, "request.commented", request.subject, round=request.round, text=new.text)
    if request.is_pending:
        notifying.update_slack(job, request)
    return request.comments.create(username=said[0], text=new.text)


def comments_on(request: ApprovalRequest) -> QuerySet[Comment]:
    """The comments on every round of a request, oldest first."""
    return (
        Comment.objects.filter(
            request__workspace=request.workspace_id,
            request__approval_request_id=request.approval_request_id,
        )
        .select_related("request")
        .only("username", "text", "created_at", "request__round")
        .order_by("pk")
    )


def unseen_by(actor: Actor, request: ApprovalRequest, last_seen: int) -> QuerySet[Comment]:
    """Other members' comments since the one whose key is `last_seen`."""
    return comments_on(request).filter(pk__gt=last_seen).exclude(username=str(actor.membership))
