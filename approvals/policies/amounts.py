"""Which of an action's arguments are money, so that a policy's form can speak in major units."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from django.core.exceptions import ValidationError
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext as _

from approvals.actions.money import Unit, as_number
from approvals.actions.paths import EACH, generalized
from approvals.actions.tree import Node
from approvals.forms import parsing
from approvals.models import ApprovalRequest
from approvals.policies.conditions import needs_every_item
from supervaize.protocol.money import MONEY_KEYWORD
from supervaize.protocol.policies import Effect, Operator, PolicyRule
from supervaize.protocol.values import format_decimal
from supervaize.workspaces.models import Workspace

_RECENT = 20
_MOST_NODES = 5000
_RECENT_OF_ANY_ACTION = 100
# How far back to look for an agent that a busier one would hide.
_LOOKED_THROUGH = 1000
_IN_USE_FOR = timedelta(days=90)
# An agent's key in the database, and an action's name.
_Source = tuple[int, str]
_REQUIRING = (Operator.IS, Operator.IN)
_EXCLUDING = (Operator.IS_NOT, Operator.NOT_IN)


class Comparison(NamedTuple):
    """One of a policy's conditions, as stored or as typed so far."""

    argument: str
    operator: str
    values: Sequence[str]
    over: str | None
    effect: str | None

    @property
    def of_every_row(self) -> bool:
        return needs_every_item(self.over, approving=self.effect == Effect.APPROVE)

    def allows(self, currency: str) -> bool:
        """Whether a currency's code, in capitals, meets it."""
        codes = tuple(value.strip().upper() for value in self.values)
        results: dict[str, bool] = {
            **dict.fromkeys(_REQUIRING, currency in codes),
            **dict.fromkeys(_EXCLUDING, currency not in codes),
            Operator.STARTS_WITH: currency.startswith(codes),
            Operator.ENDS_WITH: currency.endswith(codes),
        }
        return results.get(self.operator, True)

    def overlaps(self, path: Sequence[str]) -> bool:
        """Whether it reads that path in at least one of the same rows."""
        keys = self.argument.split(".")
        return len(keys) == len(path) and all(
            ours == theirs or EACH in (ours, theirs)
            for ours, theirs in zip(keys, path, strict=True)
        )

    def covers(self, path: Sequence[str]) -> bool:
        """Whether it speaks for all of that path's rows."""
        return self.overlaps(path) and all(
            ours == theirs or (ours == EACH and self.of_every_row)
            for ours, theirs in zip(self.argument.split("."), path, strict=True)
        )


@dataclass
class _Amount:
    """An amount in one recent request, with the policy's conditions on its currency."""

    node: Node
    # Only a condition on all of the amount's rows can settle its unit.
    on_all_rows: Sequence[Comparison] = ()
    on_any_row: Sequence[Comparison] = ()

    @property
    def units(self) -> list[Unit]:
        """Those that the conditions require. Failing that, the request's own and any they name."""
        sent, named = self.node.unit, self._named_by(self.on_any_row)
        if self._required or not (sent and sent.is_known):
            return self._required or (named if any(unit.is_known for unit in named) else [])
        return [sent if self._allows(sent.currency) else self._unit(""), *named]

    @property
    def is_currency_open(self) -> bool:
        """Whether the conditions speak of the currency, which sets the scale, but require none."""
        sets_scale = self._money.get("minor_units") is True
        return sets_scale and bool(self.on_any_row) and not self._required

    def unit_in(self, code: str) -> Unit | None:
        """Its unit in that currency, unless the schema or the conditions rule the currency out."""
        fixed = None if self.node.currency_argument else self._money.get("currency")
        if (fixed or code).strip().upper() != code or not self._allows(code):
            return None
        unit = self._unit(code)
        return unit if unit.is_known or unit in self.units else None

    @property
    def _money(self) -> dict[str, Any]:
        return dict(self.node.declared[MONEY_KEYWORD])

    @cached_property
    def _required(self) -> list[Unit]:
        return self._named_by(self.on_all_rows)

    def _named_by(self, comparisons: Sequence[Comparison]) -> list[Unit]:
        requiring = (one for one in comparisons if one.operator in _REQUIRING)
        codes = (code.strip().upper() for one in requiring for code in one.values)
        return [self._unit(code) for code in codes if code and self._allows(code)]

    def _allows(self, code: str) -> bool:
        return all(one.allows(code) for one in self.on_all_rows)

    def _unit(self, code: str) -> Unit:
        return Unit.of(code, self._money.get("minor_units"))


@dataclass
class Amounts:
    """What the recent requests of one action, or of any, say of their money."""

    workspace: Workspace
    # Names, or * patterns.
    actions: Sequence[str]
    # The policy's conditions. Those on an amount's currency bear on its unit.
    comparisons: Sequence[Comparison] = ()
    agent: str | None = None

    def units(self, argument: str) -> list[Unit]:
        """What the argument is counted in, latest first."""
        return list(dict.fromkeys(unit for one in self._money(argument) for unit in one.units))

    @property
    def scope(self) -> tuple[object, ...]:
        """What a manager chooses that settles the units: the agent, actions and currencies."""
        on_currencies = {
            (one.argument, one.operator, one.of_every_row, value.upper())
            for one in self.comparisons
            for value in one.values
            if value.isalpha()
        }
        return self.agent or None, set(self.actions), on_currencies

    @property
    def paths(self) -> list[str]:
        return sorted(self._nodes)

    @property
    def currencies(self) -> list[str]:
        units = (node.unit for nodes in self._nodes.values() for _source, node in nodes)
        return sorted({unit.currency for unit in units if unit and unit.is_known and unit.currency})

    def as_input(self, argument: str, stored: str) -> str:
        units, number = self._shown_in(argument), as_number(stored)
        has_one_scale = len({unit.scale for unit in units}) == 1
        return units[0].amount(number) if has_one_scale and number is not None else stored

    def note(self, argument: str, stored: Sequence[str]) -> str:
        """What goes beside an input, so that nobody takes cents for whole units."""
        if any(self.as_input(argument, value) != value for value in stored):
            return _("Stored as %s") % "; ".join(stored)
        units = self.units(argument)
        if not (any(unit.scale for unit in units) or self._is_currency_open(argument)):
            return ""
        shown = _("Shown as the agent sends it, which may be in cents.")
        if self._is_also_unmarked(argument):
            return f"{shown} {_('To change it, choose the agent first.')}"
        return f"{shown} {_('To change it: %s') % _add_currency(units)}"

    def describe(self, argument: str, stored: str) -> str:
        units, number = self._shown_in(argument), as_number(stored)
        return (
            " / ".join(unit.describe(number) for unit in units[:3])
            if units and number is not None
            else stored
        )

    def how_to_type(self, argument: str) -> str:
        units = self.units(argument)
        if not units:
            return _("Type it as the agent sends it: in cents, if it counts cents.")
        if self._is_currency_open(argument):
            return _("The conditions allow several currencies. %s") % _add_currency(units)
        return _("Type the amount as in %s.") % units[0].amount(units[0].to_stored(Decimal(100)))

    def read(self, argument: str, typed: str) -> str:
        """The stored value of an amount that was typed in major units."""
        text, code = parsing.split_currency(typed)
        if code:
            units = [unit for one in self._money(argument) if (unit := one.unit_in(code))]
        else:
            units = self.units(argument)
        if not units:
            raise ValidationError(_("This amount is not counted in %s.") % code)
        if not code and self._is_currency_open(argument):
            raise ValidationError(self.how_to_type(argument))
        if len({unit.scale for unit in units}) > 1:
            raise ValidationError(
                _(
                    "Recent requests count this in different units. %s "
                    "Or choose the agent, and name the action."
                )
                % _add_currency(units)
            )
        unit = units[0]
        if unit.scale and self._is_also_unmarked(argument):
            raise ValidationError(
                _(
                    "Some recent requests mark this as money and others do not, so they may count "
                    "it differently. Choose the agent, and name the action."
                )
            )
        stored = unit.to_stored(parsing.read_typed_number(text, places=unit.places))
        if unit.in_minor_units and stored != stored.to_integral_value():
            raise ValidationError(_("Use at most %d decimal places.") % unit.scale)
        return format_decimal(stored.to_integral_value() if unit.in_minor_units else stored)

    def _is_currency_open(self, argument: str) -> bool:
        return any(amount.is_currency_open for amount in self._money(argument))

    def _money(self, argument: str) -> list[_Amount]:
        amounts = (
            self._amount(node, argument) for _source, node in self._at(argument) if node.unit
        )
        return [amount for amount in amounts if amount.units]

    def _amount(self, node: Node, argument: str) -> _Amount:
        if node.currency_argument is None:
            return _Amount(node)
        rows = dict(enumerate(argument.split(".")))
        path = [
            rows.get(depth, EACH) if isinstance(key, int) else key
            for depth, key in enumerate(node.currency_argument.path)
        ]
        overlapping = [one for one in self.comparisons if one.overlaps(path)]
        return _Amount(node, [one for one in overlapping if one.covers(path)], overlapping)

    def _shown_in(self, argument: str) -> list[Unit]:
        is_in_doubt = self._is_also_unmarked(argument) or self._is_currency_open(argument)
        return [] if is_in_doubt else self.units(argument)

    def _is_also_unmarked(self, argument: str) -> bool:
        """Whether some agent last sent the argument without saying that it is money."""
        return not all(node.unit for node in dict(reversed(self._at(argument))).values())

    def _at(self, argument: str) -> list[tuple[_Source, Node]]:
        in_any_row = re.sub(r"(?<=\.)\d+(?=\.|$)", "*", argument)
        return self._nodes.get(argument) or self._nodes.get(in_any_row, [])

    def _recent_requests(self) -> Iterable[ApprovalRequest]:
        """The latest few, and each agent's last one of each action. The latest comes first."""
        named = Q(action_name__in=self.actions) if self.actions else Q()
        for pattern in (name for name in self.actions if "*" in name):
            start, *_, end = pattern.split("*")
            named |= Q(action_name__startswith=start, action_name__endswith=end)
        requests = self.workspace.requests.order_by("-pk")
        matching = requests.filter(named, Q(agent__slug=self.agent) if self.agent else Q())
        rows = [*matching.values_list("pk", "agent", "action_name", "created_at")[:_LOOKED_THROUGH]]
        since = timezone.now() - _IN_USE_FOR
        last = {(agent, action): pk for pk, agent, action, at in reversed(rows) if at > since}
        latest = [row[0] for row in rows[: _RECENT if self.actions else _RECENT_OF_ANY_ACTION]]
        return requests.filter(pk__in={*latest, *last.values()}).only(
            "workspace", "agent", "action_name", "as_asked", "arguments", "proposed_arguments"
        )

    @cached_property
    def _nodes(self) -> dict[str, list[tuple[_Source, Node]]]:
        found: dict[str, list[tuple[_Source, Node]]] = {}
        left = [
            ((item.agent_id, item.action_name), item.argument_tree().root)
            for item in self._recent_requests()
            if item.arguments
        ]
        # The list grows. A list's first item stands for the others.
        for source, node in islice(left, _MOST_NODES):
            if node.is_container:
                inner = node.children if isinstance(node.value, dict) else [node.child(0)]
                left += [(source, child) for child in inner]
            elif node.is_present:
                found.setdefault(_path_of(node), []).append((source, node))
        return found


def amounts_of(workspace: Workspace, rule: PolicyRule | None) -> Amounts:
    if rule is None:
        return Amounts(workspace, [])
    compared = [
        Comparison(one.argument, one.operator, one.wanted, one.over, rule.effect)
        for one in rule.conditions
    ]
    return Amounts(workspace, rule.action_names, compared, rule.agent)


def _add_currency(units: Sequence[Unit]) -> str:
    advice = _("Add its currency after the amount, and type whole units rather than cents.")
    if unknown := [unit.currency for unit in units if unit.currency and not unit.is_known]:
        return f"{advice} {_('Type %s as the agent sends it.') % ', '.join(unknown)}"
    return advice


def _path_of(node: Node) -> str:
    return ".".join(generalized(node.path))
