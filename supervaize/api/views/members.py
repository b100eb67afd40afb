"""Routes for what members do around a decision: reassigning, comments and cover."""

from typing import Any

from rest_framework.views import APIView

from approvals import records
from supervaize.api.operation import operation
from supervaize.api.paging import Paged, each, page, page_of
from supervaize.operations.approvals import comments, cover, reassigning, requests
from supervaize.protocol.approvals import RequestRecord
from supervaize.protocol.members import (
    CommentRecord,
    CoverRecord,
    NewComment,
    NewCover,
    Reassignment,
)
from supervaize.workspaces.access import Actor


class Reassign(APIView):
    @operation("reassign", body=Reassignment, returns=RequestRecord)
    def post(self, actor: Actor, request_id: str, body: Reassignment) -> Any:
        """Replace who may meet one requirement. For managers, who gain no vote by it."""
        return records.request_record(reassigning.reassign(actor, request_id, body))


class Comments(APIView):
    @operation("list_comments", query=Paged, returns=page_of(CommentRecord))
    def get(self, actor: Actor, request_id: str, query: Paged) -> Any:
        """The comments on every round, oldest first. For members."""
        comments.require_member(actor)
        found = comments.comments_on(requests.find_request(actor, request_id))
        return page(self.request, found, query, "pk", each(comments.comment_record))

    @operation("add_comment", body=NewComment, returns=CommentRecord, statuses=(201, 200))
    def post(self, actor: Actor, request_id: str, body: NewComment) -> Any:
        """Say something to the other members. It decides nothing."""
        return comments.comment_record(comments.add_comment(actor, request_id, body))


class MemberCover(APIView):
    @operation("set_cover", body=NewCover, returns=CoverRecord)
    def put(self, actor: Actor, username: str, body: NewCover) -> Any:
        """For a time, let another member decide what this one could."""
        return cover.cover_record(cover.set_cover(actor, username, body))

    @operation("end_cover", returns=CoverRecord)
    def delete(self, actor: Actor, username: str) -> Any:
        return cover.cover_record(cover.end_cover(actor, username))
