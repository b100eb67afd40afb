"""The inputs of the review page."""

from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.translation import gettext_lazy as _

from approvals.actions import edits
from approvals.decisions import fields_to_fill_in
from approvals.forms.answer import AnswerForm
from approvals.models import ApprovalRequest
from supervaize.protocol.approvals import Decision
from supervaize.protocol.errors import SupervaizeError
from supervaize.protocol.statuses import RequestStatus
from supervaize.workbench.responses import show_on

_AGREEING = (RequestStatus.APPROVED, RequestStatus.ANSWERED)


class DecisionForm(forms.Form):
    decision = forms.ChoiceField(
        choices=[(name, name) for name in ("approved", "rejected", "request_changes", "answered")]
    )
    revision = forms.IntegerField(min_value=1, max_value=10**9)
    feedback = forms.CharField(
        label=_("Comment"),
        required=False,
        widget=forms.Textarea({"rows": 2, "data-focus-key": "c"}),
    )


class ReviewForm:
    """The decision, the agent's own form and the editable arguments, as one."""

    def __init__(self, request: ApprovalRequest, data: QueryDict | None) -> None:
        self._agrees = data is None or data.get("decision") in _AGREEING
        self.decision_form = DecisionForm(data)
        specs = fields_to_fill_in(request)
        votes = [vote for vote in request.votes.all() if vote.revision == request.revision]
        earlier = votes[-1].fields if votes else None
        self.answers = AnswerForm(specs, data, enforce_required=self._agrees, shown=earlier)
        self._edited: set[str] = set()
        specs = edits.argument_specs(request)
        blank = AnswerForm(specs, stem="argument")
        self.as_drawn = {key: _as_text(field.initial) for key, field in blank.fields.items()}
        self.arguments = blank
        if data is not None:
            self.arguments = AnswerForm(specs, self._with_edits_only(data), stem="argument")
            if not self._agrees:
                self.arguments.errors.clear()

    def is_valid(self) -> bool:
        checked = [self.decision_form, self.answers, *([self.arguments] if self._agrees else [])]
        return all([form.is_valid() for form in checked])  # noqa: C419 - each must show its errors

    def forget_errors(self) -> None:
        """For drawing the page again with what was typed, when nothing was submitted."""
        for form in (self.decision_form, self.answers, self.arguments):
            form.errors.clear()

    def decision(self) -> Decision:
        fields, arguments = self.answers.answers(), {}
        if self._agrees:
            typed, inputs = self.arguments.answers(), self.arguments.inputs
            arguments = {name: typed[name] for name in typed if inputs[name] in self._edited}
        else:
            fields = {name: value for name, value in fields.items() if value not in (None, "", [])}
        return Decision(fields=fields, arguments=arguments, **self.decision_form.cleaned_data)

    def show(self, error: SupervaizeError) -> None:
        for path, causes in error.fields.items():
            name = path.removeprefix("arguments.")
            for form in (self.answers, self.arguments):
                if name in form.inputs:
                    form.add_error(form.inputs[name], " ".join(causes))
                    return
        show_on(self.decision_form, error)

    def _with_edits_only(self, data: QueryDict) -> QueryDict:
        """An input left as it was drawn follows the request, so it cannot undo another's edit."""
        merged = data.copy()
        for key, current in self.as_drawn.items():
            typed = _as_text(data.get(key))
            if key in data and typed != _as_text(data.get(f"drawn_{key}", current)):
                self._edited.add(key)
            else:
                merged[key] = current
        return merged


def _as_text(value: Any) -> str:
    return "" if value is None else str(value).replace("\r\n", "\n").replace("\r", "\n")
