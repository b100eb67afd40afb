"""The inputs of the review page."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from approvals.decisions import fields_to_fill_in, same_answers
from approvals.forms.answer import AnswerForm, as_sent, is_as_drawn
from approvals.forms.answer_field import as_typed
from approvals.forms.arguments import ArgumentsForm
from approvals.models import ApprovalRequest, Vote
from supervaize.protocol import exact_json, limits
from supervaize.protocol.approvals import Decision
from supervaize.protocol.errors import SupervaizeError
from supervaize.protocol.grants import NewGrant
from supervaize.protocol.statuses import RequestStatus
from supervaize.workbench.inputs import NumberField

_AGREEING = (RequestStatus.APPROVED, RequestStatus.ANSWERED)


class DecisionForm(forms.Form):
    decision = forms.ChoiceField(
        choices=[(name, name) for name in ("approved", "rejected", "request_changes", "answered")]
    )
    revision = forms.IntegerField(min_value=1, max_value=10**9)
    feedback = forms.CharField(
        label=gettext_lazy("Comment"),
        required=False,
        widget=forms.Textarea({"rows": 2, "data-focus-key": "c"}),
    )


class GrantForm(forms.Form):
    prefix = "grant"

    wanted = forms.BooleanField(
        label=gettext_lazy("And the next ones of these in this run"), required=False
    )
    count = NumberField(gettext_lazy("How many"), whole=True, initial=50, most=limits.GRANT_COUNT)
    hours = NumberField(gettext_lazy("For (hours)"), initial=1, most=limits.GRANT_HOURS)

    def clean(self) -> None:
        if not self.cleaned_data["wanted"]:
            self.errors.clear()
            return
        for name in ("count", "hours"):
            if name not in self.errors and self.cleaned_data[name] is None:
                self.add_error(name, _("Give a number."))

    def given(self) -> NewGrant | None:
        typed = self.cleaned_data if self.is_valid() else {}
        return NewGrant(count=typed["count"], hours=typed["hours"]) if typed.get("wanted") else None


class ReviewForm:
    """The decision, the agent's own form and the editable arguments, as one.

    What was posted is read against the request as that page showed it, which may not be as it is.
    """

    def __init__(self, request: ApprovalRequest, data: QueryDict | None) -> None:
        self._data, votes = data, request.cast_votes
        self.seen_revision = whole_number(data, "revision", request.revision)
        self.comments_seen = whole_number(data, "comments_seen", 0)
        self.agrees = data is None or data.get("decision") in _AGREEING
        self.decision_form = DecisionForm(data)
        self.grant = GrantForm(data if data and "grant-count" in data else None)
        self._specs = fields_to_fill_in(request)
        seen_votes = votes[: whole_number(data, "votes", len(votes))]
        self._seen_answers = answers_so_far(seen_votes, self.seen_revision)
        self.answers = self._answer_form(data, self._seen_answers)
        self.seen_arguments = request.argument_tree(request.arguments_at(self.seen_revision, votes))
        named = {spec.name: spec for spec in request.form_spec.answer.fields}
        self.arguments = ArgumentsForm(self.seen_arguments, data, named)
        # What was typed into a row that a colleague has since changed.
        self.displaced: list[str] = []

    @property
    def has_errors(self) -> bool:
        return bool(
            self.answers.errors
            or self.arguments.errors
            or self.grant.errors
            or self.decision_form["feedback"].errors
        )

    @property
    def holds_typing(self) -> bool:
        """Whether anything was typed or chosen, which must then stay on the page."""
        if self._data is None or "revision" not in self._data:
            return False
        typed = self._data.get("feedback", "").strip() or self.arguments.typed() or self.displaced
        return bool(typed) or not all(map(is_as_drawn, self.answers))

    def is_valid(self) -> bool:
        """Whether the decision can be made. Only an approval or answer needs every input right."""
        checked = [self.decision_form, *((self.answers, self.arguments) if self.agrees else ())]
        checked += [self.grant] if self.agrees and self.grant.is_bound else []
        return all([form.is_valid() for form in checked])  # noqa: C419 - each must show its errors

    def decision(self) -> Decision:
        said = dict(self.decision_form.cleaned_data)
        if self.agrees:
            said["grant"] = self.grant.given()
            return Decision(fields=self.answers.answers(), arguments=self.arguments.edits, **said)
        self.answers.is_valid()
        fields = {
            name: answer
            for name, key in self.answers.inputs.items()
            if (answer := self.answers.cleaned_data.get(key)) not in (None, "", [])
        }
        if said["decision"] == RequestStatus.REQUEST_CHANGES and (typed := self.unsent()):
            said["feedback"] = "\n".join([said["feedback"], _("Suggested:"), *typed]).strip()
        return Decision(fields=fields, **said)

    def unsent(self) -> list[str]:
        """What was typed that a rejection or a request for changes has no place for."""
        unread = [
            f"{field.label}: {as_typed(field.data)}" for field in self.answers if field.errors
        ]
        return [*self.arguments.typed(), *unread]

    def repeats(self, request: ApprovalRequest, vote: Vote) -> bool:
        """Whether this says just what the vote did, as after a double click or a reload."""
        decision = self.decision()
        answers = {
            name: value
            for name, value in vote.fields.items()
            if name not in request.decision_fields
        }
        return (
            vote.decision == decision.decision
            and vote.revision == request.revision
            and vote.revision - self.seen_revision in (0, 1)
            and (not decision.grant or hasattr(request, "grant_given"))
            and (not decision.feedback or vote.has_comment(decision.feedback))
            and same_answers(request, answers, decision.fields or {})
            and exact_json.same(
                request.arguments or {}, self.seen_arguments.root.value | (decision.arguments or {})
            )
        )

    def bring_up_to_date(self, request: ApprovalRequest) -> None:
        """Keep what was typed, and have every other input follow the request as it is now."""
        if self._data is None:
            return
        if request.revision != self.seen_revision:
            self.arguments, self.displaced = self.arguments.carried_to(request.argument_tree())
        current = answers_so_far(request.cast_votes, request.revision)
        if not exact_json.same(current, self._seen_answers):
            data, fresh = self._data.copy(), self._answer_form(None, current)
            for field in filter(is_as_drawn, self.answers):
                data.setlist(field.name, as_sent(fresh[field.name].initial))
            self.answers = self._answer_form(data, current)
        if not self.agrees:
            self.answers.errors.clear()
            self.arguments.errors.clear()
            self.grant.errors.clear()

    def forget_errors(self) -> None:
        """Clear every error, to draw the page again when nothing was submitted."""
        for form in (self.decision_form, self.answers, self.arguments, self.grant):
            form.errors.clear()

    def show(self, error: SupervaizeError) -> None:
        """Put each of an error's causes beside its input, or else at the top."""
        for path, causes in error.fields.items():
            cause, (first, _dot, rest) = " ".join(causes), path.partition(".")
            if name := self.answers.inputs.get(path) or self.answers.inputs.get(first):
                self.answers.add_error(name, cause)
            elif first == "arguments" or (path,) in self.arguments.inputs:
                self.arguments.show_fault(rest if first == "arguments" else path, cause)
            else:
                self.decision_form.add_error(path if path == "feedback" else None, cause)
        if not error.fields:
            self.decision_form.add_error(None, error.message)

    def _answer_form(self, data: QueryDict | None, shown: dict[str, Any] | None) -> AnswerForm:
        return AnswerForm(self._specs, data, enforce_required=self.agrees, shown=shown)


def answers_so_far(votes: Sequence[Vote], revision: int) -> dict[str, Any] | None:
    """The answers that those who voted on a revision agreed on, if any have."""
    return next((vote.fields for vote in reversed(votes) if vote.revision == revision), None)


def whole_number(data: QueryDict | None, name: str, default: int) -> int:
    text = str(data.get(name, "")) if data else ""
    return int(text) if text.isdecimal() and len(text) < 19 else default
