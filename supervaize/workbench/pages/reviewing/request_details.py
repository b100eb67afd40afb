"""All that a reviewer should see of a request before deciding it, alone or in bulk."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.utils.translation import gettext as _

from approvals.actions.diffs import Change, changes
from approvals.actions.money import as_number
from approvals.actions.summary import summary
from approvals.actions.tree import Node, Tree
from approvals.files import VIEWABLE
from approvals.models import ApprovalRequest
from supervaize.protocol import exact_json
from supervaize.protocol.statuses import RequestStatus
from supervaize.protocol.steps import DIALOG_KEY
from supervaize.workspaces.masking import masked

_EARLIER = 5
_REJECTIONS_COMPARED = 100
_LONGEST_TITLE = 300


@dataclass(frozen=True)
class Rejection:
    request: ApprovalRequest
    is_identical: bool

    @property
    def summary(self) -> str:
        return summary(self.request.argument_tree())


class Details:
    def __init__(self, request: ApprovalRequest) -> None:
        self.request = request
        self.tree = request.argument_tree()
        self.payload = dict(request.payload or {})
        is_dialog = isinstance(self.payload.get(DIALOG_KEY), dict)
        self.dialog = self.payload.pop(DIALOG_KEY) if is_dialog else None
        self.has_long_title = len(request.title) > _LONGEST_TITLE
        question = request.form_spec.question
        self.question = question if question != request.title else None
        self.external_url = request.as_asked.get("approval_request_url")
        self.external_url_holds_secret = masked(self.external_url) != self.external_url
        self.files = [
            {**file, "is_viewable": file["content_type"] in VIEWABLE}
            for file in request.as_asked.get("attachments", ())
        ]

    @cached_property
    def edits(self) -> list[Change]:
        return changes(self._proposed, self.tree) if self.request.revision > 1 else []

    @cached_property
    def rounds(self) -> list[ApprovalRequest]:
        request = self.request
        same_id = request.workspace.requests.filter(approval_request_id=request.approval_request_id)
        earlier = same_id.filter(round__lt=request.round).order_by("-round")
        return list(earlier[:_EARLIER]) if request.round > 1 else []

    @cached_property
    def round_changes(self) -> list[Change]:
        """What the agent changed since the last round: in the action, and in all that it shows."""
        if not self.rounds:
            return []
        last = self.rounds[0]
        in_action = changes(last.argument_tree(), self._proposed)
        in_payload = changes(Tree(last.payload or {}), Tree(self.request.payload or {}))
        return [*in_action, *in_payload, *changes(_wording(last), _wording(self.request))]

    @cached_property
    def rejections(self) -> list[Rejection]:
        """Recent rejections of this action under another id, as when an agent tries again."""
        request = self.request
        if not request.action_name:
            return []
        rejected = request.workspace.requests.filter(
            pk__lt=request.pk, action_name=request.action_name, status=RequestStatus.REJECTED
        ).exclude(approval_request_id=request.approval_request_id)
        found = []
        for earlier in rejected.defer("description", "form").order_by("-pk")[:_REJECTIONS_COMPARED]:
            is_identical = exact_json.same(earlier.proposed_arguments, request.proposed_arguments)
            if is_identical or (
                exact_json.same(earlier.payload, request.payload)
                and _differs_only_in_amount(self._proposed, earlier.proposed_arguments)
            ):
                found.append(Rejection(earlier, is_identical))
        return found[:_EARLIER]

    @cached_property
    def _proposed(self) -> Tree:
        return self.request.argument_tree(self.request.proposed_arguments or {})


def answers_tree(request: ApprovalRequest, answers: dict[str, Any] | None) -> Tree:
    """A form's answers with their labels, choices' titles and currencies."""
    kept = (answers or {}).keys() - request.decision_fields.keys() - set(request.editable)
    values = {name: value for name, value in (answers or {}).items() if name in kept}
    if (schema := request.as_asked.get("form_schema")) is not None:
        return Tree(values, schema)
    properties: dict[str, Any] = {}
    for spec in request.form_spec.answer.fields:
        choices = spec.labelled_choices()
        titled = {
            "enum": [value for value, _title in choices],
            "enumNames": [title for _value, title in choices],
        }
        properties[spec.name] = {
            "title": spec.label,
            **({**titled, "items": titled} if choices else {}),
        }
    return Tree(values, {"properties": properties})


def _wording(request: ApprovalRequest) -> Tree:
    files = request.as_asked.get("attachments", ())
    return Tree(
        {
            _("Title"): request.title,
            _("Action"): request.action_name,
            _("Description"): request.description,
            _("Question"): request.form_spec.question,
            _("Form"): {
                spec.name: {
                    _("Label"): spec.label,
                    _("Help"): spec.description,
                    _("Default"): spec.default,
                    _("Choices"): spec.choices,
                }
                for spec in request.form_spec.answer.fields
            },
            _("Link"): request.as_asked.get("approval_request_url"),
            _("Files"): [f"{file['name']} ({file['sha256'][:12]})" for file in files],
        }
    )


def _differs_only_in_amount(tree: Tree, other: dict[str, Any]) -> bool:
    """Whether only editable amounts differ, and some other argument says whom or what it is for."""
    nodes: Sequence[Node] = tree.root.children
    if other.keys() != tree.root.value.keys():
        return False
    differing = [
        node for node in nodes if not exact_json.same(node.value, other[str(node.path[0])])
    ]
    # A single word, such as a currency or a method, is shared by many unrelated payments.
    is_named = any(
        len(text := str(node.value)) > 3 and re.search(r"[\d @]", text)
        for node in nodes
        if node not in differing and "enum" not in node.declared
    )
    return is_named and all(node.is_editable and _is_amount(node) for node in differing)


def _is_amount(node: Node) -> bool:
    # A string of digits alone may be an account's number.
    is_digits = isinstance(node.value, str) and "." not in node.value
    return bool(node.unit) or (as_number(node.value) is not None and not is_digits)
