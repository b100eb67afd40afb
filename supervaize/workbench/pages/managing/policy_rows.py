"""The rows of a policy's form: its conditions, their amounts, and its stages."""

import csv
import io
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils.translation import gettext_lazy as _
from iso4217 import Currency

from approvals.actions.money import PLACES, Amount
from approvals.forms import parsing
from approvals.people import People
from approvals.policies.wording import OPERATORS, OVER
from supervaize.protocol import limits
from supervaize.protocol.policies import LISTING, ON_TEXT, ORDERING, Condition, Over
from supervaize.protocol.values import ORDINARY_NUMBER, format_decimal, format_number
from supervaize.workbench.inputs import NumberField, offer, suggesting, ticks
from supervaize.workspaces.masking import masked

PLAIN, COUNT = "plain", "count"
_CURRENCIES = sorted(
    {(one.code, f"{one.code} · {one.currency_name}") for one in Currency if one.code in PLACES}
)
_NO_CURRENCY = [("", "—"), (PLAIN, _("None: plain number or text"))]
# As a number is written anywhere. A leading zero, as in 007, makes it an id.
_NUMBER = re.compile(r"[+-]?(?!0\d)\d+([.,' ]\d{3})*([.,]\d+)?")
_CHOOSE = _("Choose its currency, or say that it has none.")


class _Rows(forms.BaseFormSet[Any]):
    """Rows whose fields are all optional, so that an empty row says nothing."""

    def get_form_kwargs(self, index: int | None) -> dict[str, Any]:
        return {**super().get_form_kwargs(index), "empty_permitted": False}


class AmountForm(forms.Form):
    value = forms.CharField(label=_("Value"), required=False, strip=False)
    currency = forms.ChoiceField(
        label=_("Currency"), required=False, choices=[*_NO_CURRENCY, *_CURRENCIES]
    )

    @property
    def typed(self) -> str:
        return str(self.cleaned_data.get("value", ""))

    @property
    def is_text(self) -> bool:
        """Whether the typed value cannot be a number, given the currency chosen beside it."""
        chosen = self.cleaned_data.get("currency")
        number, code = parsing.split_currency(self.typed)
        is_money = chosen != PLAIN and code in PLACES and _NUMBER.fullmatch(number)
        return not (chosen in PLACES or is_money or _NUMBER.fullmatch(self.typed.strip()))

    def read(self, unit: str = "") -> tuple[str, str]:
        """The row's currency, or PLAIN or COUNT, and its number. `unit` is the default."""
        unit = self.cleaned_data.get("currency") or unit
        text, code = parsing.split_currency(self.typed, unit)
        unit = unit or code
        if code and code != unit:
            raise ValidationError(_("This says %s, and the currency beside it does not.") % code)
        if code and code not in PLACES:
            raise ValidationError(_("%s is no ISO 4217 code of a currency, such as EUR.") % code)
        number = parsing.read_typed_number(text, places=PLACES.get(unit))
        if not unit:
            raise ValidationError(_CHOOSE)
        return unit, format_decimal(number)


class LimitForm(AmountForm):
    value = forms.CharField(label=_("Budget"), required=False)
    currency = forms.ChoiceField(
        label=_("Counted in"),
        required=False,
        choices=[*_NO_CURRENCY, (COUNT, _("Approvals, whatever their amount")), *_CURRENCIES],
    )


AmountRows = forms.formset_factory(AmountForm, _Rows, extra=0, min_num=1, max_num=len(PLACES))
LimitRows = forms.formset_factory(LimitForm, _Rows, extra=0, min_num=1, max_num=len(PLACES))


def read_amounts(rows: Sequence[AmountForm], unit: str = "") -> dict[str, str]:
    """Each row's number by its currency, or one under PLAIN or COUNT. Faults go onto the rows."""
    amounts: dict[str, str] = {}
    for row in rows:
        try:
            currency, number = row.read(unit)
            if currency in amounts or (len(rows) > 1 and currency not in PLACES):
                raise ValidationError(_("Give one amount for each currency."))
            amounts[currency] = number
        except ValidationError as error:
            row.add_error("value", error)
    return amounts


def filled_in(rows: forms.BaseFormSet[Any]) -> list[Any]:
    return [row for row in rows if row.is_valid() and row.typed.strip()]


def amounts_shown(amounts: dict[str, str]) -> list[dict[str, str]]:
    return [
        {"currency": unit, "value": number_shown(Decimal(number), unit)}
        for unit, number in amounts.items()
    ]


def number_shown(number: Decimal | float, currency: str = "") -> str:
    """A number as it can be typed back: 1.125 as 1.1250, or it could read as over a thousand."""
    text = format_number(number)
    if currency in PLACES:
        text = str(Amount(Decimal(number), currency)).removesuffix(f" {currency}")
    elif isinstance(number, float):
        text = text.removesuffix(".0")
    return f"{text}0" if len(text.partition(".")[2]) == 3 != PLACES.get(currency) else text


class ConditionForm(forms.Form):
    argument = forms.CharField(label=_("Argument"), required=False, widget=suggesting("paths"))
    operator = forms.ChoiceField(
        label=_("Comparison"), required=False, choices={"": "—", **OPERATORS}
    )
    over = forms.ChoiceField(
        label=_("If the argument is a list, compare"), required=False, choices={"": "—", **OVER}
    )

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.stored: Condition | None = self.initial.get("stored")
        self.values = AmountRows(
            self.data if self.is_bound else None,
            prefix=self.add_prefix("values"),
            initial=_values_shown(self.stored) if self.stored else None,
        )
        self.condition: dict[str, Any] | None = None

    def is_valid(self) -> bool:
        return super().is_valid() and self.values.is_valid()

    def clean(self) -> None:
        if self.errors or not self.values.is_valid():
            return
        said = {key: self.cleaned_data[key] or None for key in ("argument", "operator", "over")}
        rows, stored = filled_in(self.values), self.stored
        is_kept = stored and not self.values.has_changed() and _kind(said) == _kind(dict(stored))
        if not (said["argument"] or rows):
            return
        if not said["argument"]:
            self.add_error("argument", _("Name the argument to compare."))
        elif not said["operator"]:
            self.add_error("operator", _("Choose a comparison."))
        elif stored and is_kept:
            self.condition = stored.as_json() | said
        elif not rows:
            self.add_error("argument", _("Type the value to compare it with."))
        else:
            self.condition = said | _compared_with(rows, said)


ConditionRows = forms.formset_factory(
    ConditionForm, _Rows, extra=0, min_num=1, max_num=20, can_delete=True, can_delete_extra=False
)


class StageForm(forms.Form):
    teams = ticks(_("Teams"))
    users = ticks(_("Members"))
    quorum = NumberField(_("How many must approve"), whole=True)
    name = forms.CharField(label=_("A name for this stage"), required=False, max_length=200)

    def __init__(self, *arguments: Any, people: People, **options: Any) -> None:
        super().__init__(*arguments, **options)
        offer_names(self, "teams", people.teams.values())
        offer_names(self, "users", [one.username for one in people if one.may_decide])

    @property
    def stage(self) -> dict[str, Any]:
        """The stage as a rule states it, with only the keys that are filled in."""
        typed = self.cleaned_data
        named = {key: typed[key] for key in ("teams", "users") if typed[key]}
        said = {"name": typed["name"], "reviewers": named, "quorum": typed["quorum"]}
        return {key: value for key, value in said.items() if value}


StageRows = forms.formset_factory(StageForm, _Rows, extra=0, min_num=1, max_num=limits.STAGES)


def offer_names(form: forms.BaseForm, field: str, names: Any) -> None:
    # A name that has gone stays on show, or saving would quietly widen the policy.
    offer(form, field, [(name, name) for name in sorted({*names, *form.initial.get(field, [])})])


def _kind(condition: dict[str, Any]) -> tuple[bool, ...]:
    """What decides how a condition's value is read."""
    operator, over = condition["operator"], condition["over"]
    is_number = operator in ORDERING or over in (Over.SUM, Over.COUNT)
    return operator in LISTING, operator in ON_TEXT, is_number, over == Over.COUNT


def _compared_with(rows: list[AmountForm], condition: dict[str, Any]) -> dict[str, Any]:
    """A condition's `value`, `values` or `amounts`. Faults go onto the rows."""
    is_listing, is_text, is_number, is_count = _kind(condition)
    first = rows[0]
    if is_listing or is_text:
        if len(rows) > 1 or first.cleaned_data["currency"] in PLACES:
            rows[-1].add_error("currency", _("This comparison takes one line, with no currency."))
        return {"values": _read_list(first)} if is_listing else {"value": first.typed}
    if len(rows) == 1 and not is_number:
        if first.is_text:
            return {"value": first.typed.strip()}
        # CAD-1042 may be an invoice's number.
        if not first.cleaned_data["currency"]:
            first.add_error("currency", _CHOOSE)
            return {}
    amounts = read_amounts(rows, PLAIN if is_count else "")
    return {"value": amounts[PLAIN]} if PLAIN in amounts else {"amounts": amounts}


def _read_list(row: AmountForm) -> list[str]:
    typed = row.typed
    try:
        (parts,) = csv.reader([typed.strip()], delimiter=";", skipinitialspace=True, strict=True)
    except csv.Error:
        row.add_error("value", _("Put quotation marks around a whole value, or leave them out."))
        return []
    if "," in typed and ";" not in typed:
        cause = _("Put semicolons between values. If this is one value, put a semicolon after it.")
        row.add_error("value", cause)
    values = [part.strip() for part in parts if part.strip()]
    if all(map(ORDINARY_NUMBER.fullmatch, values)) and row.cleaned_data.get("currency") == "":
        row.add_error("currency", _("A list holds no money. Say that these have no currency."))
    return values


def _values_shown(condition: Condition) -> list[dict[str, str]]:
    if condition.amounts:
        return amounts_shown(condition.amounts)
    if condition.values:
        line = io.StringIO()
        csv.writer(line, delimiter=";", lineterminator="").writerow([*condition.values, ""])
        shown = line.getvalue()
    elif _kind(dict(condition))[2]:
        return amounts_shown({PLAIN: condition.wanted[0]})
    else:
        shown = condition.wanted[0]
    # A text such as "€5" would otherwise be read back as money.
    numbers = (parsing.split_currency(text)[0] for text in condition.wanted)
    is_number = condition.operator not in ON_TEXT and all(map(_NUMBER.fullmatch, numbers))
    # An input drops line breaks, and would then seem to have been changed.
    return [{"value": re.sub("[\r\n]", "", masked(shown)), "currency": PLAIN if is_number else ""}]
