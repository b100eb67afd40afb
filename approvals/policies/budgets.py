"""How much a policy has approved lately, and whether one more request fits its budget."""

from collections import defaultdict
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any, NamedTuple, Protocol

from django.db.models import OuterRef, QuerySet, Subquery

from approvals import erased_ids
from approvals.actions.money import EXACT, Amount, as_number, total_of
from approvals.actions.tree import Node
from approvals.models import BudgetAccount, BudgetEntry, Policy
from approvals.policies import arguments as reading
from approvals.policies.arguments import Arguments, RequiredCurrencies
from approvals.policies.doubts import Cause, Doubt
from approvals.policies.spelling import loosely
from supervaize.db import clock, writes
from supervaize.protocol import exact_json
from supervaize.protocol.policies import Budget
from supervaize.workspaces.rules import Rules


class Account(NamedTuple):
    """The columns that name one `BudgetAccount`."""

    workspace_id: int
    measure: str
    holder: str
    currency: str
    scale: int


@dataclass(frozen=True)
class Charge:
    """What approving one request would take from one policy's budget."""

    account: Account
    span: timedelta
    amount: Decimal
    limit: Amount


class Ledger(Protocol):
    def used(self, charge: Charge) -> Decimal: ...


def charge_of(policy: Policy, budget: Budget, arguments: Arguments) -> Charge | Doubt:
    amount, unit = Amount(Decimal(1)), ("", 0)
    if budget.argument:
        found = arguments.at(budget.argument, needs_items=True)
        if isinstance(total := _total_of(found, policy, budget), Doubt):
            return replace(total, argument=budget.argument)
        amount = total
        unit = (total.currency, 0) if budget.amounts else min(reading.units_of(found))
    holders = set(map(_holder, arguments.at(budget.per))) if budget.per else {""}
    if len(holders) != 1 or None in holders:
        return Doubt(Cause.WRONG_TYPE if holders - {None} else Cause.MISSING, budget.per or "")
    holder = exact_json.fingerprint(holders.pop())
    return Charge(
        Account(policy.workspace_id, _measure(policy, budget), holder, *unit),
        timedelta(hours=budget.hours),
        amount.number,
        Amount(budget.limits[amount.currency], amount.currency),
    )


class StoredLedger:
    """The real accounts. Reading one locks it until the transaction ends."""

    def __init__(self, current: Rules) -> None:
        self._current = current
        self._accounts: dict[Account, BudgetAccount] = {}

    def used(self, charge: Charge) -> Decimal:
        accounts = BudgetAccount.objects.select_for_update(no_key=True)
        keyed = erased_ids.digest_of(self._current, charge.account.holder)
        fresh = {"holder": keyed or charge.account.holder, "is_keyed": bool(keyed)}
        named = _filter_for(charge.account, keyed)
        self._accounts[charge.account], _ = accounts.get_or_create(**named, defaults=fresh)
        return _used_before(charge, keyed)

    def add(self, charge: Charge) -> None:
        account = self._accounts[charge.account]
        account.last_at = at = max(filter(None, (clock.now(), account.last_at)))
        entry = BudgetEntry(account=account, total_before=account.total, at=at)
        account.total = EXACT.add(account.total, charge.amount)
        writes.add(entry)
        writes.save(account, "total", "last_at")


class ReadOnlyLedger:
    """The real accounts as they stand, for a trial. It locks none and opens none."""

    def __init__(self, current: Rules) -> None:
        self._current = current

    def used(self, charge: Charge) -> Decimal:
        return _used_before(charge, erased_ids.digest_of(self._current, charge.account.holder))


class ReplayLedger:
    """Accounts in memory, for requests that are tried in the order in which they were asked."""

    def __init__(self, now: datetime) -> None:
        self.now = now
        self._entries: dict[Account, list[tuple[datetime, Decimal]]] = defaultdict(list)

    def used(self, charge: Charge) -> Decimal:
        entries = self._entries[charge.account]
        return total_of(amount for at, amount in entries if at > self.now - charge.span)

    def add(self, charge: Charge) -> None:
        self._entries[charge.account].append((self.now, charge.amount))


def most_used(policy: Policy, budget: Budget) -> dict[str, Decimal]:
    """How much of each of a budget's limits is used now, by whoever has used most of it."""
    accounts = BudgetAccount.objects.filter(
        workspace=policy.workspace_id, measure=_measure(policy, budget)
    )
    if is_money := bool(budget.amounts):
        accounts = accounts.filter(currency__in=budget.limits)
    used = _used(accounts, timedelta(hours=budget.hours), is_money=is_money)
    most = dict.fromkeys(budget.limits, Decimal(0))
    for (_holder, currency, _scale), amount in used.items():
        key = currency if is_money else ""
        most[key] = max(most[key], amount)
    return most


def _used_before(charge: Charge, keyed: str) -> Decimal:
    named = _filter_for(charge.account, keyed)
    if is_money := bool(charge.limit.currency):
        del named["scale"]
    used = _used(BudgetAccount.objects.filter(**named), charge.span, is_money=is_money)
    return total_of(used.values())


def _filter_for(account: Account, keyed: str) -> dict[str, Any]:
    """What finds an account, both before and after an erasure has hashed its holder."""
    named = account._asdict()
    holder = named.pop("holder")
    return named | {"holder__in": {holder, keyed or holder}}


def _total_of(found: reading.Found, policy: Policy, budget: Budget) -> Amount | Doubt:
    required = RequiredCurrencies(policy.rule.conditions)
    read = [reading.amount_in(node, required, as_money=bool(budget.amounts)) for node in found]
    if any(isinstance(one, Amount) and one.number < 0 for one in read):
        return Doubt(Cause.NEGATIVE)
    total = reading.sum_of(found, read)
    if isinstance(total, Amount) and total.currency not in budget.limits:
        return Doubt(Cause.UNLISTED_CURRENCY, currency=total.currency)
    return total


def _used(
    accounts: QuerySet[BudgetAccount], span: timedelta, *, is_money: bool
) -> dict[tuple[str, str, int], Decimal]:
    """What these accounts have approved within the span, by holder, currency and scale.

    A budget of money also counts what was approved in minor units while its limit was bare.
    """
    entries = BudgetEntry.objects.filter(account=OuterRef("pk"), at__gt=clock.now() - span)
    first = Subquery(entries.order_by("at", "pk").values("total_before")[:1])
    recent = accounts.annotate(start=first).filter(start__isnull=False)
    used: dict[tuple[str, str, int], Decimal] = defaultdict(Decimal)
    for holder, currency, scale, total, start in recent.values_list(
        "holder", "currency", "scale", "total", "start"
    ):
        amount = EXACT.subtract(total, start).scaleb(-scale if is_money else 0, EXACT)
        key = (holder, currency, 0 if is_money else scale)
        used[key] = EXACT.add(used[key], amount)
    return used


def _measure(policy: Policy, budget: Budget) -> str:
    return exact_json.fingerprint([policy.name, budget.argument, budget.per])


def _holder(node: Node | None) -> str | None:
    """One spelling of a value, so that another does not get a budget of its own."""
    if node is None or node.is_container:
        return None
    text = loosely(str(node.value))
    number = as_number(text)
    return text if number is None else str(number.normalize(EXACT))
