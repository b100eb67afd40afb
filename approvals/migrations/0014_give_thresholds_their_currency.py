"""Store in each threshold and budget the currency that 0.2.0's page showed for it.

That page guessed it from recent requests, as `_Page` does here. Where it showed none, or several,
the number stays bare. Budgets keep their counts either way.
"""

import copy
import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from decimal import Decimal
from itertools import islice, pairwise
from typing import Any, NamedTuple

from django.db import migrations
from django.db.models import Max, Q
from django.utils import timezone

from approvals.actions.money import EXACT, PLACES, Amount, as_number
from approvals.actions.tree import Node, Tree
from approvals.policies.arguments import Arguments, units_of
from approvals.policies.spelling import loosely
from supervaize.protocol import exact_json
from supervaize.protocol.values import format_decimal, format_time

_ON_ONE_NUMBER = ("lt", "lte", "gt", "gte", "eq", "ne")
_REQUIRING = ("eq", "in")
_READ = ("agent", "action_name", "as_asked", "arguments")


class _Unit(NamedTuple):
    currency: str
    scale: int
    is_known: bool


def _unit(currency: Any, node: Node) -> _Unit:
    code = currency.strip() if isinstance(currency, str) else ""
    minor_units = node.declared["x-money"].get("minor_units")
    exponent = PLACES.get(code.upper()) if code.isascii() else None
    if exponent is None and (code or minor_units is True):
        return _Unit(code, 0, is_known=False)
    return _Unit(
        code.upper(), exponent or 0 if minor_units is True else int(minor_units or 0), True
    )


def _is_money(node: Node) -> bool:
    return node.declared.get("x-money") is not None


def _tree_of(request: Any) -> Tree:
    return Tree(request.arguments or {}, request.as_asked.get("arguments_schema"))


def _codes(condition: dict[str, Any]) -> tuple[str, ...]:
    values = condition.get("values") or [condition["value"]]
    return tuple(value.strip().upper() for value in values)


def _allows(condition: dict[str, Any], code: str) -> bool:
    codes = _codes(condition)
    return {
        **dict.fromkeys(_REQUIRING, code in codes),
        **dict.fromkeys(("ne", "not_in"), code not in codes),
        "starts_with": code.startswith(codes),
        "ends_with": code.endswith(codes),
    }.get(condition["operator"], True)


class _Page:
    """What 0.2.0's page made of one policy's amounts."""

    def __init__(self, policy: Any) -> None:
        self._rule = policy.definition
        self._nodes: dict[str, list[tuple[object, Node]]] = defaultdict(list)
        left = [
            ((request.agent_id, request.action_name), _tree_of(request).root)
            for request in self._recent(policy.workspace)
            if request.arguments
        ]
        # The list grows. A list's first item stands for the others.
        for source, node in islice(left, 5000):
            if node.is_container:
                inner = node.children if isinstance(node.value, dict) else [node.child(0)]
                left += [(source, child) for child in inner]
            elif node.is_present:
                path = ".".join("*" if isinstance(key, int) else key for key in node.path)
                self._nodes[path].append((source, node))

    def nodes_at(self, argument: str) -> list[tuple[object, Node]]:
        return self._nodes[argument] or self._nodes[re.sub(r"(?<=\.)\d+(?=\.|$)", "*", argument)]

    def unit_of(self, argument: str) -> _Unit | None:
        """The one unit with a currency that it showed for an argument, if there was just one."""
        found = self.nodes_at(argument)
        if not all(map(_is_money, dict(reversed(found)).values())):
            return None
        units: set[_Unit] = set()
        for node in (node for _source, node in found if _is_money(node)):
            shown, is_open = self._units_of(node, argument)
            if shown and is_open:
                return None
            units.update(shown)
        unit = units.pop() if len(units) == 1 else None
        return unit if unit and unit.is_known and unit.currency else None

    def _units_of(self, node: Node, argument: str) -> tuple[list[_Unit], bool]:
        """An amount's units, and whether the conditions speak of its currency but require none."""
        place = node.currency_argument
        if place is None:
            sent = _unit(node.declared["x-money"].get("currency"), node)
            return [sent] if sent.is_known else [], False
        on_any_row, on_all_rows = self._conditions_on(place, argument)

        def is_allowed(code: str) -> bool:
            return all(_allows(one, code) for one in on_all_rows)

        def named_by(conditions: list[dict[str, Any]]) -> list[_Unit]:
            codes = (c for one in conditions if one["operator"] in _REQUIRING for c in _codes(one))
            return [_unit(code, node) for code in codes if code and is_allowed(code)]

        if required := named_by(on_all_rows):
            return required, False
        is_open = bool(on_any_row) and node.declared["x-money"].get("minor_units") is True
        code = place.value if place.is_present else place.declared.get("default")
        sent, named = _unit(code, node), named_by(on_any_row)
        if not (sent.is_known and sent.currency):
            return named if any(unit.is_known for unit in named) else [], is_open
        return [sent if is_allowed(sent.currency) else _unit("", node), *named], is_open

    def _conditions_on(self, place: Node, argument: str) -> tuple[list[Any], list[Any]]:
        """The conditions on an amount's currency in any of its rows, and those on all of them."""
        rows = dict(enumerate(argument.split(".")))
        path = [
            rows.get(depth, "*") if isinstance(key, int) else key
            for depth, key in enumerate(place.path)
        ]
        on_any_row, on_all_rows = [], []
        for one in self._rule["conditions"]:
            keys = one["argument"].split(".")
            default = "all" if self._rule["effect"] == "approve" else "any"
            differing = [pair for pair in zip(keys, path, strict=False) if pair[0] != pair[1]]
            if len(keys) == len(path) and all("*" in pair for pair in differing):
                on_any_row.append(one)
                is_of_all = one.get("over", default) == "all"
                if all(ours == "*" and is_of_all for ours, _theirs in differing):
                    on_all_rows.append(one)
        return on_any_row, on_all_rows

    def _recent(self, workspace: Any) -> Any:
        rule = self._rule
        actions = [rule["action"]] if rule.get("action") else rule.get("actions", [])
        named = Q(action_name__in=actions) if actions else Q()
        for pattern in (name for name in actions if "*" in name):
            start, *_, end = pattern.split("*")
            named |= Q(action_name__startswith=start, action_name__endswith=end)
        requests = workspace.requests.order_by("-pk")
        matching = requests.filter(named, Q(agent__slug=rule["agent"]) if "agent" in rule else Q())
        rows = [*matching.values_list("pk", "agent", "action_name", "created_at")[:1000]]
        since = timezone.now() - timedelta(days=90)
        last = {(agent, action): pk for pk, agent, action, at in reversed(rows) if at > since}
        latest = [row[0] for row in rows[: 20 if actions else 100]]
        return requests.filter(pk__in={*latest, *last.values()}).only("workspace", *_READ)


def give_currencies(apps: Any, schema_editor: Any) -> None:
    for policy in apps.get_model("approvals", "Policy").objects.select_related("workspace"):
        page, rule = _Page(policy), copy.deepcopy(policy.definition)
        for one in rule["conditions"]:
            if one["operator"] in _ON_ONE_NUMBER and one.get("over") != "count":
                _restate(one, "value", page.unit_of(one["argument"]))
        if budget := rule.get("budget"):
            unit = page.unit_of(budget["argument"]) if "argument" in budget else None
            _restate(budget, "limit", unit)
            _move_counts(apps, policy, page, unit if "amounts" in budget else None)
        if rule != policy.definition:
            _save(apps, policy, rule)


def _restate(part: dict[str, Any], key: str, unit: _Unit | None) -> None:
    if unit and (number := as_number(part[key])) is not None:
        amount = number.scaleb(-unit.scale, EXACT)
        # A fraction of the smallest coin is no amount that a policy can state.
        if Amount(amount, unit.currency).is_payable:
            del part[key]
            part["amounts"] = {unit.currency: format_decimal(amount)}


def _save(apps: Any, policy: Any, rule: dict[str, Any]) -> None:
    """Store a restated rule as a new revision, with an audit event that names only its amounts."""
    workspace, versions = policy.workspace, policy.workspace.policy_versions
    last = versions.filter(name=policy.name).aggregate(last=Max("revision"))["last"]
    policy.definition, policy.revision = rule, last + 1
    policy.save(update_fields=["definition", "revision"])
    versions.create(name=policy.name, revision=policy.revision, definition=rule, saved_by="upgrade")
    parts = (*rule["conditions"], rule.get("budget", {}))
    restated = [
        {key: one[key] for key in ("argument", "amounts")} for one in parts if "amounts" in one
    ]
    head = apps.get_model("workspaces", "AuditHead").objects.get(workspace=workspace)
    now = timezone.now()
    event = {
        "sequence": head.sequence + 1,
        "workspace": workspace.slug,
        "at": format_time(now),
        "actor": "upgrade",
        "event": "policy.restated",
        "subject": policy.name,
        "details": {"revision": policy.revision, "restated": restated},
        "previous_hash": head.hash,
    }
    head.sequence += 1
    head.hash = hashlib.sha256(exact_json.dumps(event).encode()).hexdigest()
    head.save(update_fields=["sequence", "hash"])
    workspace.audit_events.create(**event | {"workspace": workspace, "at": now, "hash": head.hash})


def _move_counts(apps: Any, policy: Any, page: _Page, unit: _Unit | None) -> None:
    """Put what a budget has approved under its currency, and under each holder's one spelling."""
    budget = policy.definition["budget"]
    argument, per = budget.get("argument"), budget.get("per")
    accounts = apps.get_model("approvals", "BudgetAccount").objects
    owner = {
        "workspace": policy.workspace,
        "measure": exact_json.fingerprint([policy.name, argument, per]),
    }
    if not accounts.filter(**owner).exists():
        return
    charged = defaultdict(list)
    for former, holder, units in _charged(policy, argument, per):
        charged[former].append((holder, units))
    recent = units_of([node for _source, node in page.nodes_at(argument)]) if argument else set()
    moved = defaultdict(list)
    for account in accounts.filter(**owner).iterator(200):
        entries = list(account.entries.order_by("pk").values_list("total_before", "at"))
        known = charged[account.holder]
        holder = known[0][0] if known else account.holder
        # Where requests were pruned, an entry's unit is not known, so it counts in each.
        each = recent.union(*(units for _holder, units in known)) or {("", 0)}
        spans = pairwise([*entries, (account.total, None)])
        for number, ((before, at), (after, _)) in enumerate(spans):
            amount = EXACT.subtract(after, before).scaleb(-unit.scale if unit else 0, EXACT)
            units = known[number][1] if len(known) == len(entries) else each
            for currency, scale in [(unit.currency, 0)] if unit else units:
                moved[holder, currency, scale].append((at, amount))
    accounts.filter(**owner).delete()
    model = apps.get_model("approvals", "BudgetEntry")
    for (holder, currency, scale), amounts in moved.items():
        account = accounts.create(**owner, holder=holder, currency=currency, scale=scale)
        rows = []
        for at, amount in sorted(amounts):
            rows.append(model(account=account, total_before=account.total, at=at))
            account.total = EXACT.add(account.total, amount)
        account.save(update_fields=["total"])
        model.objects.bulk_create(rows, batch_size=500)


def _charged(
    policy: Any, argument: str | None, per: str | None
) -> Iterator[tuple[str, str, set[tuple[str, int]]]]:
    """For each request that the budget counted: its holder then and now, and its unit."""
    approved = policy.workspace.requests.filter(status="approved", decided_by=[]).order_by("pk")
    for request in approved.only("workspace", "policy_notes", *_READ).iterator(200):
        if any(note["name"] == policy.name and note["approved"] for note in request.policy_notes):
            arguments = Arguments(_tree_of(request))
            node = next(iter(arguments.at(per)), None) if per else None
            text = str(node.value) if node else ""
            units = units_of(arguments.at(argument)) if argument else set()
            yield (
                _digest("".join(text.casefold().split())),
                _digest(loosely(text)),
                units or {("", 0)},
            )


def _digest(text: str) -> str:
    number: Decimal | None = as_number(text)
    return exact_json.fingerprint(text if number is None else str(number.normalize(EXACT)))


class Migration(migrations.Migration):
    dependencies = [("approvals", "0013_keep_policy_history")]

    operations = [migrations.RunPython(give_currencies)]
