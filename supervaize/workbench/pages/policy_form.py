"""A policy as a form, with no JSON to write."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils.translation import gettext_lazy as _

from approvals.forms import parsing
from approvals.models import Policy
from supervaize.protocol.errors import Invalid
from supervaize.protocol.policies import Effect, Operator, PolicyRule
from supervaize.protocol.values import format_decimal
from supervaize.workspaces.models import Role, Workspace

OPERATORS = {
    Operator.BELOW.value: _("is below"),
    Operator.AT_MOST.value: _("is at most"),
    Operator.ABOVE.value: _("is above"),
    Operator.AT_LEAST.value: _("is at least"),
    Operator.IS.value: _("is"),
    Operator.IS_NOT.value: _("is not"),
}
EFFECTS = {
    Effect.REVIEW.value: _("Send it to reviewers"),
    Effect.APPROVE.value: _("Approve it at once"),
    Effect.REJECT.value: _("Reject it at once"),
}
_SPARE_CONDITIONS = 2
_TIMES = ("expires_in_hours", "remind_after_hours")
_REVIEW_FIELDS = ("teams", "users", "quorum", "four_eyes", *_TIMES, "after_hours", "escalate_to")


def _ticks(label: Any, help_text: Any = "") -> forms.MultipleChoiceField:
    widget = forms.CheckboxSelectMultiple
    return forms.MultipleChoiceField(
        label=label, required=False, widget=widget, help_text=help_text
    )


def _hours(label: Any) -> forms.FloatField:
    return forms.FloatField(label=label, required=False, min_value=0.0001)


class PolicyForm(forms.Form):
    name = forms.CharField(label=_("Name"), max_length=200)
    enabled = forms.BooleanField(label=_("In force"), required=False, initial=True)
    agent = forms.ChoiceField(label=_("Agent"), required=False)
    action = forms.CharField(
        label=_("Action"),
        required=False,
        max_length=200,
        help_text=_("Its name, such as refund. Leave it empty for every approval."),
    )
    effect = forms.ChoiceField(
        label=_("What happens"), choices=EFFECTS, widget=forms.RadioSelect, initial="review"
    )
    teams = _ticks(_("Teams"), _("With no team and no member ticked, any reviewer may decide."))
    users = _ticks(_("Members"))
    quorum = forms.IntegerField(label=_("How many must approve"), required=False, min_value=1)
    four_eyes = forms.BooleanField(label=_("Not the requester (four-eyes)"), required=False)
    expires_in_hours = _hours(_("Expire after (hours)"))
    remind_after_hours = _hours(_("Remind after (hours)"))
    after_hours = _hours(_("Escalate after (hours)"))
    escalate_to = _ticks(_("Escalate to"))

    def __init__(self, workspace: Workspace, data: Any, policy: Policy | None) -> None:
        initial = _initial_of(policy) if policy else {}
        super().__init__(data, initial=initial)
        self.fields["name"].disabled = policy is not None
        teams = list(workspace.teams.values_list("name", flat=True))
        users = list(
            workspace.memberships.exclude(role=Role.VIEWER).values_list("user__username", flat=True)
        )
        for key, names in (("teams", teams), ("escalate_to", teams), ("users", users)):
            # A name that has gone stays on show, or saving would quietly widen the policy.
            known = sorted({*names, *initial.get(key, [])})
            self.fields[key].choices = [(name, name) for name in known]  # type: ignore[attr-defined]
        agents = workspace.agents.values_list("slug", "name")
        self.fields["agent"].choices = [("", _("Any agent")), *agents]  # type: ignore[attr-defined]
        self._rows = range((len(policy.rule.conditions) if policy else 1) + _SPARE_CONDITIONS)
        for row in self._rows:
            self.fields[f"argument_{row}"] = forms.CharField(label=_("Argument"), required=False)
            self.fields[f"operator_{row}"] = forms.ChoiceField(
                label=_("Comparison"), choices=OPERATORS, required=False
            )
            self.fields[f"value_{row}"] = forms.CharField(label=_("Value"), required=False)

    def group(self, *names: str) -> list[forms.BoundField]:
        return [self[name] for name in names]

    @property
    def sections(self) -> dict[str, Any]:
        return {
            "naming": self.group("name", "enabled"),
            "scope": self.group("agent", "action"),
            "conditions": [
                self.group(f"argument_{row}", f"operator_{row}", f"value_{row}")
                for row in self._rows
            ],
            "effect": self.group("effect"),
            "review": self.group(*_REVIEW_FIELDS),
        }

    def clean(self) -> None:
        typed = self.cleaned_data
        conditions = [found for row in self._rows if (found := self._condition(row))]
        if bool(typed.get("after_hours")) != bool(typed.get("escalate_to")):
            self.add_error("after_hours", _("To escalate, give both the hours and a team."))
        if self.errors:
            return
        rule = {name: typed[name] or None for name in ("agent", "action", "quorum", *_TIMES)}
        rule |= {name: typed[name] for name in ("enabled", "effect", "four_eyes")}
        if typed["teams"] or typed["users"]:
            rule["reviewers"] = {"teams": typed["teams"], "users": typed["users"]}
        if typed["after_hours"]:
            rule["escalate"] = {"after_hours": typed["after_hours"], "teams": typed["escalate_to"]}
        try:
            self.rule = PolicyRule.read({**rule, "conditions": conditions})
        except Invalid as error:
            raise ValidationError(error.message.removeprefix("body: ")) from None

    def _condition(self, row: int) -> dict[str, str] | None:
        keys = ("argument", "operator", "value")
        condition = {key: self.cleaned_data.get(f"{key}_{row}", "") for key in keys}
        if not condition["argument"]:
            if condition["value"]:
                self.add_error(f"argument_{row}", _("Name the argument to compare."))
            return None
        if condition["operator"] not in (Operator.IS, Operator.IS_NOT):
            try:
                condition["value"] = format_decimal(parsing.read_number(condition["value"]))
            except ValidationError as error:
                self.add_error(f"value_{row}", error)
        return condition


def _initial_of(policy: Policy) -> dict[str, Any]:
    rule = policy.rule
    initial = {"name": policy.name, **dict(rule), **dict(rule.reviewers or ())}
    if rule.escalate:
        initial |= {"after_hours": rule.escalate.after_hours, "escalate_to": rule.escalate.teams}
    for row, condition in enumerate(rule.conditions):
        initial |= {f"{key}_{row}": value for key, value in condition}
    return initial
