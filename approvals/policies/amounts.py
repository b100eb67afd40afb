"""Which of an action's arguments are money, so that a policy's form can speak in major units."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from django.core.exceptions import ValidationError
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext as _

from approvals.actions.money import Unit, as_number
from approvals.actions.paths import generalized
from approvals.actions.tree import Node
from approvals.forms import parsing
from approvals.models import ApprovalRequest
from supervaize.protocol.money import MONEY_KEYWORD
from supervaize.protocol.policies import Operator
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
        nodes = self._money(argument)
        return list(dict.fromkeys(unit for node in nodes for unit in self._units_of(node)))

    @property
    def scope(self) -> tuple[object, ...]:
        """What a manager chooses that settles the units: the agent, actions and currencies."""
        on_currencies = {
            (one.argument, one.operator, value.upper())
            for one in self.comparisons
            for value in one.values
            if len(value) <= 3 and value.isalpha()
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
            return _("The conditions allow several currencies. Add its currency after the amount.")
        return _("Type the amount as in %s.") % units[0].amount(units[0].to_stored(Decimal(100)))

    def read(self, argument: str, typed: str) -> str:
        """The stored value of an amount that was typed in major units."""
        text, code = parsing.split_currency(typed)
        units = self._in_currency(argument, code) if code else self.units(argument)
        if not units:
            raise ValidationError(_("This amount is not counted in %s.") % code)
        if not code and self._is_currency_open(argument):
            raise ValidationError(self.how_to_type(argument))
        if len({unit.scale for unit in units}) > 1:
            raise ValidationError(
                _(
                    "Recent requests count this in different units. "
                    "Add its currency, as in 100 %s, and name the action."
                )
                % units[0].currency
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

    def _units_of(self, node: Node) -> list[Unit]:
        return self._required_units(node) or list(filter(None, [node.unit]))

    def _on_currency(self, node: Node) -> list[Comparison]:
        """The conditions on the argument that holds this amount's currency."""
        if node.currency_argument is None:
            return []
        path = _path_of(node.currency_argument)
        return [
            one for one in self.comparisons if path in (one.argument, _in_any_row(one.argument))
        ]

    def _required_units(self, node: Node) -> list[Unit]:
        required = (one for one in self._on_currency(node) if one.operator in _REQUIRING)
        minor_units = node.declared[MONEY_KEYWORD].get("minor_units")
        codes = (code.strip().upper() for one in required for code in one.values)
        return [Unit.of(code, minor_units) for code in codes if code and self._allows(node, code)]

    def _allows(self, node: Node, code: str) -> bool:
        fixed = None if node.currency_argument else node.declared[MONEY_KEYWORD].get("currency")
        return (fixed or code).strip().upper() == code and all(
            one.allows(code) for one in self._on_currency(node)
        )

    def _is_currency_open(self, argument: str) -> bool:
        """Whether the conditions speak of the currency, which sets the scale, but require none."""
        return any(
            node.declared[MONEY_KEYWORD].get("minor_units") is True
            and self._on_currency(node)
            and not self._required_units(node)
            for node in self._money(argument)
        )

    def _in_currency(self, argument: str, code: str) -> list[Unit]:
        units = []
        for node in self._money(argument):
            unit = Unit.of(code, node.declared[MONEY_KEYWORD].get("minor_units"))
            if self._allows(node, code) and (unit.is_known or unit in self._required_units(node)):
                units.append(unit)
        return list(dict.fromkeys(units))

    def _money(self, argument: str) -> list[Node]:
        return [node for _source, node in self._at(argument) if node.unit and node.unit.is_known]

    def _shown_in(self, argument: str) -> list[Unit]:
        is_in_doubt = self._is_also_unmarked(argument) or self._is_currency_open(argument)
        return [] if is_in_doubt else self.units(argument)

    def _is_also_unmarked(self, argument: str) -> bool:
        """Whether some agent last sent the argument without saying that it is money."""
        return not all(node.unit for node in dict(reversed(self._at(argument))).values())

    def _at(self, argument: str) -> list[tuple[_Source, Node]]:
        return self._nodes.get(argument) or self._nodes.get(_in_any_row(argument), [])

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


def _path_of(node: Node) -> str:
    return ".".join(generalized(node.path))


def _in_any_row(argument: str) -> str:
    return re.sub(r"(?<=\.)\d+(?=\.|$)", "*", argument)
