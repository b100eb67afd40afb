"""A policy as a form, with no JSON to write."""

import re
from collections.abc import Iterator
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.http import QueryDict
from django.utils.translation import gettext_lazy as _

from approvals.declarations.applying import read_declarations
from approvals.models import Policy
from approvals.people import people_of
from approvals.policies import checking
from approvals.policies.recent import Recent
from supervaize.protocol.errors import Invalid
from supervaize.protocol.policies import Effect, Over, PolicyRule
from supervaize.protocol.values import PLAIN_NUMBER
from supervaize.workbench.inputs import NumberField, offer, suggesting, ticks
from supervaize.workbench.pages.managing import policy_rows
from supervaize.workbench.pages.managing.policy_rows import COUNT, PLAIN, ConditionForm
from supervaize.workspaces.masking import masked
from supervaize.workspaces.models import Workspace

_EFFECTS = {
    Effect.REVIEW.value: _("Send it to reviewers"),
    Effect.APPROVE.value: _("Approve it at once"),
    Effect.REJECT.value: _("Reject it at once"),
}
_COMMENTED = [("rejected", _("Rejecting")), ("approved", _("Approving"))]
_REVIEW_KEYS = ("separate_people", "require_comment", "expires_in_hours", "remind_after_hours")
_IS_MONEY = _("This argument is money. Choose its currency, and type whole units.")


def _path(label: Any, help_text: Any) -> forms.CharField:
    return forms.CharField(
        label=label, required=False, help_text=help_text, widget=suggesting("paths")
    )


class PolicyForm(forms.Form):
    name = forms.CharField(label=_("Name"), max_length=200)
    enabled = forms.BooleanField(label=_("In force"), required=False, initial=True)
    agent = forms.ChoiceField(label=_("Agent"), required=False)
    action = forms.CharField(
        label=_("Action"),
        required=False,
        widget=suggesting("actions"),
        help_text=_(
            "Its name, such as refund, or several, such as refund*, payout. "
            "Leave it empty for every approval."
        ),
    )
    fallback = forms.BooleanField(
        label=_("Only for everything else (a fallback)"),
        help_text=_("It applies to what no other policy approves, rejects or sends to reviewers."),
        required=False,
    )
    effect = forms.ChoiceField(
        label=_("What happens"), choices=_EFFECTS, widget=forms.RadioSelect, initial="review"
    )
    budget_argument = _path(_("Adding up the argument"), _("Such as amount."))
    budget_hours = NumberField(_("Within (hours)"))
    budget_per = _path(
        _("For each value of"), _("Such as customer_id. Leave it empty for one budget in all.")
    )
    four_eyes = forms.BooleanField(
        label=_("Not the requester (four-eyes)"),
        help_text=_("A request that names no member as its requester is then refused."),
        required=False,
    )
    allow_grants = forms.BooleanField(
        label=_("Allow grants"),
        help_text=_(
            "A reviewer may also approve the next ones in the same job, unread. Never money."
        ),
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
    redeem_within_hours = NumberField(_("An unused approval lapses after (hours)"))

    def __init__(
        self, workspace: Workspace, data: Any, policy: Policy | None, suggested: dict[str, Any]
    ) -> None:
        """Build the form. `suggested` fills in a new policy, and `add` in the data adds a row."""
        self._stored = stored = policy.rule if policy else None
        self._recent, people = (
            Recent(workspace, read_declarations(workspace.pk)),
            people_of(workspace),
        )
        self.added = data.get("add", "") if data else ""
        data = _with_one_more_row(data, self.added) if self.added else data
        super().__init__(data, initial=_initial_of(policy) if policy else suggested)
        self.fields["name"].disabled = policy is not None
        offer(self, "agent", [("", _("Any agent")), *workspace.agents.values_list("slug", "name")])
        others = {*self.initial.get("require_comment", ())} - dict(_COMMENTED).keys()
        offer(self, "require_comment", [*_COMMENTED, *zip(others, others, strict=True)])
        policy_rows.offer_names(self, "escalate_to", people.teams.values())
        conditions = [{**dict(one), "stored": one} for one in stored.conditions] if stored else []
        self.conditions = policy_rows.ConditionRows(data, prefix="conditions", initial=conditions)
        self.limits = policy_rows.LimitRows(data, prefix="budget", initial=_limits_of(stored))
        self.stages = policy_rows.StageRows(
            data, prefix="stages", initial=_stages_of(stored), form_kwargs={"people": people}
        )

    @property
    def suggestions(self) -> dict[str, list[str]]:
        paths = self._recent.paths(self._stored)
        return {"actions": self._recent.actions, "paths": paths}

    @property
    def review_options(self) -> list[forms.BoundField]:
        return [self[name] for name in (*_REVIEW_KEYS, "after_hours", "escalate_to")]

    @property
    def has_review_options(self) -> bool:
        return any(field.value() for field in self.review_options)

    def show_the_added_row(self) -> None:
        """Prepare to draw the page again, with no errors, since nothing was submitted."""
        self.errors.clear()
        for rows in self._all_rows():
            for row in rows:
                row.errors.clear()
            if rows.prefix == self.added and rows.forms:
                next(iter(rows.forms[-1].fields.values())).widget.attrs["autofocus"] = True

    def has_changed(self) -> bool:
        return super().has_changed() or any(rows.has_changed() for rows in self._all_rows())

    def clean(self) -> None:
        rows = [row for row in self.conditions if not row.data.get(row.add_prefix("DELETE"))]
        is_read = all(row.is_valid() for row in rows)
        said = self._effect() if not self.errors else {}
        if self.errors or not (is_read and said and self.conditions.management_form.is_valid()):
            raise ValidationError(_("Nothing was saved. Correct what is marked below."))
        rows = [row for row in rows if row.condition]
        said |= {key: self.cleaned_data[key] for key in ("enabled", "effect", "fallback")}
        said |= {"agent": self.cleaned_data["agent"] or None, **self._actions()}
        try:
            said["conditions"] = [row.condition for row in rows]
            # Or a number that is drawn with more places would make a new revision.
            untouched = None if self.has_changed() else self._stored
            self.rule = checking.checked(untouched or PolicyRule.read(said))
        except Invalid as error:
            for place, causes in error.fields.items():
                found = re.match(r"conditions\.(\d+)", place)
                row, field = (rows[int(found[1])], "argument") if found else (self, None)
                row.add_error(field, ValidationError(causes))
        else:
            self._refuse_bare_money(rows)
        if not all(row.is_valid() for row in (*rows, *(self.limits if said.get("budget") else ()))):
            raise ValidationError(_("Nothing was saved. Correct what is marked below."))

    def _all_rows(self) -> Iterator[forms.BaseFormSet[Any]]:
        yield from (self.conditions, self.limits, self.stages)
        yield from (row.values for row in self.conditions)

    def _actions(self) -> dict[str, Any]:
        if self._stored and self._stored.actions and "action" not in self.changed_data:
            return {"actions": self._stored.actions}
        names = [name.strip() for name in self.cleaned_data["action"].split(",") if name.strip()]
        if not names:
            return {"action": self.cleaned_data["action"] or None}
        return {"actions": names} if len(names) > 1 else {"action": names[0]}

    def _effect(self) -> dict[str, Any]:
        """The chosen effect's keys, or none after a fault. Other effects' fields are hidden."""
        typed = self.cleaned_data
        said = {"effect": typed["effect"]}
        if typed["effect"] == Effect.REJECT:
            return said
        said["redeem_within_hours"] = typed["redeem_within_hours"]
        rows = self.limits if typed["effect"] == Effect.APPROVE else self.stages
        if rows.is_valid():
            said |= self._budget() if rows is self.limits else self._review()
        return said if rows.is_valid() else {}

    def _budget(self) -> dict[str, Any]:
        rows = policy_rows.filled_in(self.limits)
        said = {
            key: self.cleaned_data[f"budget_{key}"] or None for key in ("argument", "hours", "per")
        }
        if not rows:
            if any(said.values()):
                self.add_error("budget_hours", _("A budget needs its limit too."))
            return {}
        limits = policy_rows.read_amounts(rows)
        if not said["hours"]:
            self.add_error("budget_hours", _("A budget needs its hours: 24 for a day."))
        if limits and (COUNT in limits) == bool(said["argument"]):
            cause = _("Name the argument to add up, or else count approvals and leave it empty.")
            self.add_error("budget_argument", cause)
        bare, stored = limits.get(PLAIN) or limits.get(COUNT), self._stored and self._stored.budget
        if stored and not self.limits.has_changed():
            # As it was written, and not as it is drawn.
            bare, limits = stored.limit, stored.amounts or {}
        return {"budget": said | ({"limit": bare} if bare else {"amounts": limits})}

    def _review(self) -> dict[str, Any]:
        typed = self.cleaned_data
        said = {
            "four_eyes": typed["four_eyes"],
            "allow_grants": typed["allow_grants"],
            **{key: typed[key] or None for key in _REVIEW_KEYS},
        }
        if bool(typed["after_hours"]) != bool(typed["escalate_to"]):
            self.add_error("after_hours", _("To escalate, give both the hours and a team."))
        elif typed["after_hours"]:
            said["escalate"] = {"after_hours": typed["after_hours"], "teams": typed["escalate_to"]}
        rows = [row for number, row in enumerate(self.stages) if row.stage or not number]
        stages = [row.stage for row in rows]
        if len(stages) < 2 and not any("name" in stage for stage in stages):
            return said | dict(*stages)
        for row, stage in zip(rows, stages, strict=True):
            if "reviewers" not in stage:
                row.add_error("teams", _("Each stage needs a team or a member."))
        return {**said, "stages": stages}

    def _refuse_bare_money(self, rows: list[ConditionForm]) -> None:
        """Refuse a plain number for money. A stored one may stay, so it can be switched off."""
        rule, stored = self.rule, self._stored
        if stored and (stored.agent, stored.action_names) != (rule.agent, rule.action_names):
            stored = None
        for row, one in zip(rows, rule.conditions, strict=True):
            is_bare = one.over != Over.COUNT and any(map(PLAIN_NUMBER.fullmatch, one.wanted))
            is_new = not (stored and one in stored.conditions)
            if is_bare and is_new and self._recent.is_money(rule, one.argument):
                row.values.forms[0].add_error("currency", _IS_MONEY)
        budget = rule.budget
        added_up = budget and budget.limit and budget.argument
        is_new = not (stored and budget == stored.budget)
        if added_up and is_new and self._recent.is_money(rule, added_up):
            self.limits.forms[0].add_error("currency", _IS_MONEY)


def _with_one_more_row(data: QueryDict, prefix: str) -> QueryDict:
    data, total = data.copy(), data.get(f"{prefix}-TOTAL_FORMS", "")
    if total.isdecimal() and len(total) < 4:
        data[f"{prefix}-TOTAL_FORMS"] = str(int(total) + 1)
        # A new condition begins with one value.
        data[f"{prefix}-{total}-values-TOTAL_FORMS"] = "1"
        data[f"{prefix}-{total}-values-INITIAL_FORMS"] = "0"
    return data


def _initial_of(policy: Policy) -> dict[str, Any]:
    rule = policy.rule
    initial = {**rule.as_json(), "name": policy.name, "action": ", ".join(rule.action_names)}
    if rule.escalate:
        initial |= {"after_hours": rule.escalate.after_hours, "escalate_to": rule.escalate.teams}
    initial |= {f"budget_{key}": value for key, value in rule.budget or ()}
    initial |= {
        key: masked(initial.get(key)) for key in ("action", "budget_argument", "budget_per")
    }
    return {
        key: policy_rows.number_shown(value) if isinstance(value, float) else value
        for key, value in initial.items()
    }


def _limits_of(rule: PolicyRule | None) -> list[dict[str, str]]:
    if not (rule and (budget := rule.budget)):
        return []
    bare = {PLAIN if budget.argument else COUNT: budget.limit or ""}
    return policy_rows.amounts_shown(budget.amounts or bare)


def _stages_of(rule: PolicyRule | None) -> list[dict[str, Any]]:
    if rule is None:
        return []
    stages = [stage.as_json() for stage in rule.stages] if rule.stages else [rule.as_json()]
    return [{**stage, **stage.get("reviewers", {})} for stage in stages]
