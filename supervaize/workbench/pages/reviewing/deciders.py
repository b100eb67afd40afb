"""The review page's account of who decides, and its comments."""

from contextlib import suppress
from typing import Any

from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.translation import gettext as _

from approvals import grants, requirements
from approvals.eligibility import NOBODY_FOR_EDIT, Tally
from approvals.models import ApprovalRequest, Comment, PolicyVersion
from approvals.people import Person, people_of, read_people
from supervaize.operations.approvals import comments
from supervaize.protocol.errors import Conflict, Invalid
from supervaize.protocol.members import NewComment
from supervaize.workbench import submissions
from supervaize.workbench.pages.reviewing.request_details import answers_tree
from supervaize.workspaces.access import Actor
from supervaize.workspaces.rules import Rules

_NAMES_SHOWN = 12
_COMMENTS_SHOWN = 100


def context(asked: ApprovalRequest, me: Person, current: Rules) -> dict[str, Any]:
    tally = Tally(asked, current.get(read_people))
    refusal = tally.refusal(me)
    needs = [item for item in requirements.listed(asked) if not item.is_open or item.quorum > 1]
    wanted = tally.wanted() if needs and asked.is_pending else []
    is_open = asked.is_pending and asked.expires_at > timezone.now()
    return {
        "votes": [(vote, answers_tree(asked, vote.fields).root) for vote in asked.cast_votes],
        **_policies_of(asked),
        "counted": tally.voters,
        "needs": [(item, tally.progress[item.position].is_reached) for item in needs],
        "next_up": [(person, tally.stands_in_for(person)) for person in wanted[:_NAMES_SHOWN]],
        "more_up": max(len(wanted) - _NAMES_SHOWN, 0),
        "covered": tally.stands_in_for(me),
        "refusal": refusal,
        "has_voted": me.username in tally.voters and tally.has_voted(me),
        "may_decide": is_open and not refusal,
        "may_grant": is_open and grants.why_not_given(asked, me, current) is None,
        "may_reject": is_open and tally.may_reject(me),
        "editor": tally.editor,
        "edit_note": _edit_note(tally, me) if is_open and asked.editable else "",
    }


def latest(found: QuerySet[Comment]) -> list[Comment]:
    """As many of these comments as a page shows, oldest first."""
    return list(found.reverse()[:_COMMENTS_SHOWN])[::-1]


def _edit_note(tally: Tally, me: Person) -> str:
    if not tally.may_edit(me):
        return str(NOBODY_FOR_EDIT)
    needs_another = _("Under four-eyes, somebody else must also approve a value that you change.")
    return needs_another if tally.is_four_eyes else ""


def _policies_of(asked: ApprovalRequest) -> dict[str, list[tuple[Any, PolicyVersion | None]]]:
    """The policies that applied and the notes on others, each with its rule as it was then."""
    entries = {"applied_policies": asked.policies, "policy_notes": asked.policy_notes}
    named = [(one["name"], one.get("revision")) for one in (*asked.policies, *asked.policy_notes)]
    versions = asked.workspace.policy_versions.kept().defer("definition")
    found = versions.filter(name__in=dict(named), revision__in=[number for _name, number in named])
    kept = {(version.name, version.revision): version for version in found}
    return {
        key: [(one, kept.get((one["name"], one.get("revision", 0)))) for one in listed]
        for key, listed in entries.items()
    }


def counts_vote_of(asked: ApprovalRequest, me: Person) -> bool:
    """Whether my vote stands. An editor's does not, at a stage that must be reached again."""
    return Tally(asked, people_of(asked.workspace)).has_voted(me)


def waits_for(asked: ApprovalRequest, me: Person) -> bool:
    """Whether a vote of mine would add something, even if one of mine stands."""
    return asked.is_pending and Tally(asked, people_of(asked.workspace)).is_wanted(me)


def add_comment(request: HttpRequest, actor: Actor, asked: ApprovalRequest, typed: str) -> bool:
    """Store what was typed for colleagues, or say why not. Returns whether it was stored."""
    try:
        new = NewComment.read({"text": typed.replace("\x00", "")})
        # A reload sends it again, and it is stored already.
        with suppress(Conflict), submissions.once(request, actor):
            comments.add_comment(actor, asked.approval_request_id, new)
    except Invalid as error:
        messages.error(request, _("The comment was not added. %s") % " ".join(error.fields["text"]))
        return False
    return True
