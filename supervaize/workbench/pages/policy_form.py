"""A policy as a form, with no JSON to write."""

import re
from copy import copy
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils.translation import gettext_lazy as _

from approvals.actions.money import as_number
from approvals.forms import parsing
from approvals.models import Policy
from approvals.people import People
from approvals.policies.amounts import Amounts, Comparison, amounts_of
from approvals.policies.wording import OPERATORS, OVER
from supervaize.protocol import limits
from supervaize.protocol.errors import Invalid
from supervaize.protocol.policies import (
    LISTING,
    ON_TEXT,
    ORDERING,
    Condition,
    Effect,
    Over,
    PolicyRule,
)
from supervaize.protocol.values import format_decimal, format_number
from supervaize.workbench.inputs import NumberField, offer, suggesting, ticks
from supervaize.workspaces.models import Workspace

EFFECTS = {
    Effect.REVIEW.value: _("Send it to reviewers"),
    Effect.APPROVE.value: _("Approve it at once"),
    Effect.REJECT.value: _("Reject it at once"),
}
_COMMENTED = [("rejected", _("Rejecting")), ("approved", _("Approving"))]
_SPARE_ROWS = 2
_AMOUNT = re.compile(r"([A-Za-z]{3} )?\W*\d[\W\d]*([A-Za-z]{3})?")
_TIMES = ("expires_in_hours", "remind_after_hours")
_REVIEW_FIELDS = (
    "four_eyes",
    "separate_people",
    "require_comment",
    *_TIMES,
    "after_hours",
    "escalate_to",
)
_BUDGET_FIELDS = (
    "budget_limit",
    "budget_argument",
    "budget_hours",
    "budget_per",
    "drawn_budget_limit",
)
_STAGE_FIELDS = ("teams", "users", "quorum", "stage_name")
_CONDITION_FIELDS = ("over", "argument", "operator", "value", "drawn")


def _path(label: Any, help_text: Any = "") -> forms.CharField:
    return forms.CharField(
        label=label, required=False, help_text=help_text, widget=suggesting("paths")
    )


def _hidden() -> forms.CharField:
    return forms.CharField(required=False, widget=forms.HiddenInput)


class PolicyForm(forms.Form):
    name = forms.CharField(label=_("Name"), max_length=200)
    enabled = forms.BooleanField(label=_("In force"), required=False, initial=True)
    agent = forms.ChoiceField(label=_("Agent"), required=False)
    action = forms.CharField(
        label=_("Action"),
        required=False,
        help_text=_(
            "Its name, such as refund, or several, such as refund*, payout. "
            "Leave it empty for every approval."
        ),
    )
    effect = forms.ChoiceField(
        label=_("What happens"), choices=EFFECTS, widget=forms.RadioSelect, initial="review"
    )
    four_eyes = forms.BooleanField(
        label=_("Not the requester (four-eyes)"),
        help_text=_("A request that names no member as its requester is then refused."),
        required=False,
    )
    separate_people = forms.BooleanField(
        label=_("Separate people"),
        help_text=_("A vote that counts for this policy counts for no other."),
        required=False,
    )
    require_comment = ticks(_("A comment is required for"))
    expires_in_hours = NumberField(_("Expire after (hours)"))
    remind_after_hours = NumberField(_("Remind after (hours)"))
    after_hours = NumberField(_("Escalate after (hours)"))
    escalate_to = ticks(_("Escalate to"))
    budget_limit = forms.CharField(
        label=_("Budget"), required=False, help_text=_("Past it, a person decides.")
    )
    budget_argument = _path(_("Adding up the argument"), _("Leave it empty to count approvals."))
    budget_hours = NumberField(_("Within (hours)"))
    budget_per = _path(
        _("For each value of"), _("Such as customer_id. Leave it empty for one budget in all.")
    )
    drawn_budget_limit = _hidden()
    # Once set, the hidden amounts are no longer those of the stored policy's scope.
    asked_again = _hidden()

    def __init__(
        self, workspace: Workspace, people: People, data: Any, policy: Policy | None
    ) -> None:
        self._workspace, self._stored = workspace, policy.rule if policy else None
        self._amounts = amounts_of(workspace, self._stored)
        initial = _initial_of(policy, self._amounts) if policy else {}
        # A copy, since an amount in doubt is emptied.
        self._data = copy(data)
        super().__init__(self._data, initial=initial)
        if note := self._note("budget_note", "drawn_budget_limit"):
            self.fields["budget_limit"].help_text += f" {note}"
        self.fields["name"].disabled = policy is not None
        offer(self, "agent", [("", _("Any agent")), *workspace.agents.values_list("slug", "name")])
        kept = [
            (name, name)
            for name in initial.get("require_comment") or ()
            if name not in dict(_COMMENTED)
        ]
        offer(self, "require_comment", _COMMENTED + kept)
        self._rows = range((len(policy.rule.conditions) if policy else 1) + _SPARE_ROWS)
        for row in self._rows:
            self._add_condition(row, self._note(f"note_{row}", f"drawn_{row}"))
        stages = len(policy.rule.stages or [None]) if policy else 1
        self._stages = [
            _suffix(number) for number in range(min(stages + _SPARE_ROWS, limits.STAGES))
        ]
        teams, users = people.teams.values(), [one.username for one in people if one.may_decide]
        self._offer_names("escalate_to", teams)
        for suffix in self._stages:
            self._add_stage(suffix)
            self._offer_names(f"teams{suffix}", teams)
            self._offer_names(f"users{suffix}", users)

    @property
    def sections(self) -> dict[str, Any]:
        def group(names: tuple[str, ...], suffix: str = "") -> list[forms.BoundField]:
            return [self[f"{name}{suffix}"] for name in names]

        stages = [group(_STAGE_FIELDS, suffix) for suffix in self._stages]
        return {
            "naming": group(("name", "enabled")),
            "scope": group(("agent", "action", "asked_again")),
            "conditions": [group(_CONDITION_FIELDS, f"_{row}") for row in self._rows],
            "effect": group(("effect",)),
            "first_stage": stages[0],
            "later_stages": [
                (stage, any(field.value() for field in stage)) for stage in stages[1:]
            ],
            "review": group(_REVIEW_FIELDS),
            "budget": group(_BUDGET_FIELDS),
            "suggestions": {"paths": self._amounts.paths, "values": self._amounts.currencies},
        }

    def clean(self) -> None:
        typed = self.cleaned_data
        actions = self._actions()
        compared = [
            Comparison(
                typed.get(f"argument_{row}", ""),
                typed.get(f"operator_{row}", ""),
                _parts(typed.get(f"value_{row}", "")),
                typed.get(f"over_{row}"),
                typed.get("effect"),
            )
            for row in self._rows
        ]
        drawn_for = self._amounts.scope
        self._amounts = Amounts(
            self._workspace,
            actions.get("actions") or list(actions.values()),
            compared,
            typed.get("agent"),
        )
        self._has_same_scope = self._amounts.scope == drawn_for and not typed.get("asked_again")
        conditions = [found for row in self._rows if (found := self._condition(row))]
        people, budget = self._people(), self._budget()
        if bool(typed.get("after_hours")) != bool(typed.get("escalate_to")):
            self.add_error("after_hours", _("To escalate, give both the hours and a team."))
        if self.errors:
            return
        rule = {
            name: typed[name] or None
            for name in ("agent", "separate_people", "require_comment", *_TIMES)
        }
        rule |= {name: typed[name] for name in ("enabled", "effect", "four_eyes")}
        if typed["after_hours"]:
            rule["escalate"] = {"after_hours": typed["after_hours"], "teams": typed["escalate_to"]}
        try:
            self.rule = PolicyRule.read(
                {**rule, **actions, **people, "conditions": conditions, "budget": budget}
            )
        except Invalid as error:
            raise ValidationError(error.message.removeprefix("body: ")) from None

    def _note(self, name: str, hidden: str) -> str:
        """An amount's note, which is true only of the amount as first drawn."""
        drawn = self.initial.get(hidden)
        return str(self.initial.get(name, "")) if self.data.get(hidden, drawn) == drawn else ""

    def _add_condition(self, row: int, note: str) -> None:
        self.fields |= {
            f"over_{row}": forms.ChoiceField(
                label=_("In a list"), choices={"": "", **OVER}, required=False
            ),
            f"argument_{row}": _path(_("Argument")),
            f"operator_{row}": forms.ChoiceField(
                label=_("Comparison"), choices=OPERATORS, required=False
            ),
            f"value_{row}": forms.CharField(
                label=_("Value"), required=False, help_text=note, widget=suggesting("values")
            ),
            f"drawn_{row}": _hidden(),
        }

    def _add_stage(self, suffix: str) -> None:
        anyone = "" if suffix else _("With no team and no member ticked, any reviewer may decide.")
        self.fields |= {
            f"teams{suffix}": ticks(_("Teams"), anyone),
            f"users{suffix}": ticks(_("Members")),
            f"quorum{suffix}": NumberField(_("How many must approve"), whole=True),
            f"stage_name{suffix}": forms.CharField(
                label=_("A name for this stage"), required=False, max_length=200
            ),
        }

    def _offer_names(self, field: str, names: Any) -> None:
        # A name that has gone stays on show, or saving would quietly widen the policy.
        offer(
            self, field, [(name, name) for name in sorted({*names, *self.initial.get(field, [])})]
        )

    def _actions(self) -> dict[str, Any]:
        typed = self.cleaned_data.get("action", "")
        if self._stored and typed and typed == self.initial["action"]:
            return (
                {"action": self._stored.action}
                if self._stored.action
                else {"actions": self._stored.actions}
            )
        names = [name.strip() for name in typed.split(",") if name.strip()]
        return (
            {"actions": names}
            if len(names) > 1 or "*" in typed
            else {"action": names[0]}
            if names
            else {}
        )

    def _people(self) -> dict[str, Any]:
        """The keys that say who decides: `stages` if there are several, or if the one is named."""
        stages = []
        for suffix in self._stages:
            teams, users, quorum, name = (
                self.cleaned_data.get(f"{key}{suffix}") for key in _STAGE_FIELDS
            )
            if teams or users or quorum or name or not suffix:
                reviewers = {"teams": teams, "users": users} if teams or users else None
                stages.append(
                    (suffix, {"name": name or None, "reviewers": reviewers, "quorum": quorum})
                )
        if len(stages) == 1 and not stages[0][1]["name"]:
            return {key: stages[0][1][key] for key in ("reviewers", "quorum")}
        for suffix in (suffix for suffix, stage in stages if not stage["reviewers"]):
            self.add_error(f"teams{suffix}", _("Each stage needs a team or a member."))
        return {"stages": [stage for _suffix, stage in stages]}

    def _budget(self) -> dict[str, Any] | None:
        limit, argument, hours, per, drawn = (
            self.cleaned_data.get(name, "") for name in _BUDGET_FIELDS
        )
        if not (limit or argument or hours or per):
            return None
        if not (limit and hours):
            self.add_error("budget_limit", _("A budget needs its limit and its hours."))
            return None
        stored = self._stored and self._stored.budget
        drawn_now = self._amounts.as_input(argument, stored.limit) if stored else ""
        is_as_drawn = self._is_as_drawn(limit, drawn, drawn_now)
        if stored and is_as_drawn and stored.argument == (argument or None):
            limit = stored.limit
        elif drawn not in ("", drawn_now) and not self._names_its_unit(argument, limit):
            self._ask_again("budget_limit", "drawn_budget_limit", argument, drawn_now)
        else:
            limit = self._read_number("budget_limit", argument, limit)
        return {"limit": limit, "hours": hours, "argument": argument or None, "per": per or None}

    def _condition(self, row: int) -> dict[str, Any] | None:
        over, argument, operator, typed, drawn = (
            self.cleaned_data.get(f"{key}_{row}", "") for key in _CONDITION_FIELDS
        )
        if not argument:
            if typed:
                self.add_error(f"argument_{row}", _("Name the argument to compare."))
            return None
        condition = {"argument": argument, "operator": operator, "over": over or None}
        counted = "" if over == Over.COUNT else argument
        stored = next(iter(self._stored.conditions[row:]), None) if self._stored else None
        drawn_now = _as_input(self._amounts, counted, stored) if stored else ""
        if (
            stored
            and self._is_as_drawn(typed, drawn, drawn_now)
            and (stored.argument, stored.operator in LISTING, stored.over == Over.COUNT)
            == (argument, operator in LISTING, over == Over.COUNT)
        ):
            return {**condition, "value": stored.value, "values": stored.values}
        is_number = (
            operator in ORDERING or over in (Over.SUM, Over.COUNT) or self._amounts.units(counted)
        )
        was_number = stored and any(as_number(value) is not None for value in stored.wanted)
        is_text = not is_number and not all(map(_AMOUNT.fullmatch, _parts(typed)))
        has_new_unit = was_number and not is_text and drawn not in ("", drawn_now)
        if has_new_unit and not self._names_its_unit(counted, typed):
            self._ask_again(f"value_{row}", f"drawn_{row}", counted, drawn_now)
            return None
        if not typed and as_number(drawn) is not None:
            self.add_error(f"value_{row}", _("Type the value to compare with."))
            return None
        if operator in LISTING and not is_number and "," in typed and ";" not in typed:
            cause = _(
                "Put semicolons between values. If this is one value, put a semicolon after it."
            )
            self.add_error(f"value_{row}", cause)
        parts = _parts(typed) if operator in LISTING else [typed]
        if is_number and operator not in ON_TEXT:
            parts = [self._read_number(f"value_{row}", counted, part) for part in parts]
        return condition | ({"values": parts} if operator in LISTING else {"value": parts[0]})

    def _is_as_drawn(self, typed: str, drawn: str, drawn_now: str) -> bool:
        """Whether a value was left alone and still means the same. It then stays as stored."""
        return typed == drawn != "" and (self._has_same_scope or drawn == drawn_now)

    def _names_its_unit(self, argument: str, typed: str) -> bool:
        codes = [parsing.split_currency(part)[1] for part in _parts(typed)]
        return bool(codes and all(codes) and self._amounts.units(argument))

    def _ask_again(self, field: str, hidden: str, argument: str, drawn_now: str) -> None:
        """Empty an amount whose unit has changed since it was drawn, rather than guess at it."""
        was = self.cleaned_data.get(field) or self.cleaned_data[hidden]
        self.add_error(field, _("This was %s, but it is now counted differently.") % was)
        self.add_error(field, self._amounts.how_to_type(argument))
        self[field].help_text = getattr(self.base_fields.get(field), "help_text", "")
        self._data[field], self._data[hidden], self._data["asked_again"] = "", drawn_now, "yes"

    def _read_number(self, field: str, argument: str, typed: str) -> str:
        try:
            if self._amounts.units(argument):
                return self._amounts.read(argument, typed)
            return format_decimal(parsing.read_typed_number(typed))
        except ValidationError as error:
            self.add_error(field, error)
            return typed


def _parts(typed: str) -> list[str]:
    return [part.strip() for part in typed.split(";") if part.strip()]


def _suffix(stage: int) -> str:
    return f"_{stage}" if stage else ""


def _as_input(amounts: Amounts, argument: str, condition: Condition) -> str:
    # Stripped, as it will be when it comes back.
    return "; ".join(amounts.as_input(argument, value) for value in condition.wanted).strip()


def _initial_of(policy: Policy, amounts: Amounts) -> dict[str, Any]:
    rule = policy.rule
    initial = {"name": policy.name, **dict(rule), **dict(rule.reviewers or ())}
    initial["action"] = ", ".join(rule.action_names)
    if rule.escalate:
        initial |= {"after_hours": rule.escalate.after_hours, "escalate_to": rule.escalate.teams}
    for number, stage in enumerate(rule.stages or ()):
        said = {**dict(stage.reviewers), "quorum": stage.quorum, "stage_name": stage.name}
        initial |= {f"{key}{_suffix(number)}": value for key, value in said.items()}
    if budget := rule.budget:
        initial |= {f"budget_{key}": value for key, value in budget}
        shown = amounts.as_input(budget.argument or "", budget.limit)
        initial |= {"budget_limit": shown, "drawn_budget_limit": shown}
        initial["budget_note"] = amounts.note(budget.argument or "", [budget.limit])
    for key in (key for key in (*_TIMES, "after_hours", "budget_hours") if initial.get(key)):
        # As 1.1250, so that it does not read as a thousand and more when it comes back.
        text = format_number(initial[key]).removesuffix(".0")
        initial[key] = f"{text}0" if len(text.partition(".")[2]) == 3 else text
    for row, condition in enumerate(rule.conditions):
        initial |= {f"{key}_{row}": value for key, value in condition}
        counted = "" if condition.over == Over.COUNT else condition.argument
        shown = _as_input(amounts, counted, condition)
        initial |= {f"value_{row}": shown, f"drawn_{row}": shown}
        initial[f"note_{row}"] = amounts.note(counted, condition.wanted)
    return initial
