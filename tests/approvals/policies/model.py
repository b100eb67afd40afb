"""What a policy's sentence means, with none of the product's code.

A situation is made from facts: so much of that currency, this payee, that file. It is then written
down in some unit and spelling for the server, while the model goes by the facts alone.
"""

import operator
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal

PLACES = {"EUR": 2, "USD": 2, "JPY": 0, "KWD": 3, "ISK": 0}
PAYEES = ["José", "DE89 3704", "acme-ltd", "Zoë"]
FOLDERS = [("repo",), ("repo", "src"), ("repo", "src2"), ("repo", "deploy")]
SIZES = [Decimal(size) for size in (0, 1, 50, 99, 100, 101, 999, 1000, 5000)]
ORDERS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}
# What a condition can be, besides true and false.
UNIT, FOREIGN, UNSURE, RESPELT = "unit in doubt", "other currency", "not for certain", "respelt"
RESPELLINGS = [
    str.swapcase,
    lambda text: unicodedata.normalize("NFD", text) + "\u2060",
    lambda text: f"{text[0]}\u200b{text[1:]}",
    lambda text: f"{text[0]}\u00ad{text[1:]}",
    lambda text: f"{text[0]}\u2013{text[1:]}",
    lambda text: f"{text[0]}\u00a0{text[1:]}",
    lambda text: chr(ord(text[0]) + 0xFEE0) + text[1:],
]
DETOURS = ["/repo/src/..", "/repo/src/%2e%2e", "/repo\\..\\repo/.."]


@dataclass
class Facts:
    action: str
    amount: Decimal
    currency: str
    # How the schema marks the amount: not at all, or with its currency fixed or free.
    marking: str | None
    # The places that its point moves when it is sent, and whether the schema says how many.
    scale: int
    states_scale: bool
    payee: str
    folder: tuple
    # Which of action, payee and path are written down in some other way.
    respelt: dict
    # Each line's price and currency.
    lines: list

    @property
    def sent(self):
        return self.amount.scaleb(self.scale)

    @property
    def has_known_unit(self):
        is_payable = self.amount.scaleb(PLACES[self.currency]) % 1 == 0
        return bool(self.marking) and self.states_scale and is_payable


def some_situation(random):
    """Facts, and the keys of a request that states them."""
    currency = random.choice([*PLACES, "EUR", "EUR", "EUR"])
    amount = random.choice(SIZES) * random.choice([1, 1, 1, 1, 1, -1])
    amount += random.choice([0, 0, 0, 0, 0, 0, Decimal("0.01"), Decimal("0.0001")])
    marking = random.choice([None, "fixed", "free", "free", "free"])
    money = {"currency": currency} if marking == "fixed" else {"currency_from": "currency"}
    scale, states_scale, unit = 0, True, random.choice(["major", "minor", "stated", "corrected"])
    if unit == "stated":
        money["minor_units"] = scale = 4
    elif unit != "major":
        money["minor_units"], scale = True, 2 if currency == "ISK" else PLACES[currency]
        states_scale = currency != "ISK" or unit == "corrected"
        money |= {"exponents": {"isk": 2}} if unit == "corrected" else {}
    respelt = {key: random.random() < 0.15 for key in ("action", "payee", "path")}
    action, payee = random.choice(["refund"] * 5 + ["payout"]), random.choice(PAYEES)
    folder = random.choice(FOLDERS)
    codes = random.choice([["EUR"], ["EUR"], ["USD"], ["EUR", "USD"]])
    lines = [(random.choice(SIZES), random.choice(codes)) for _ in range(random.randint(1, 3))]
    facts = Facts(
        action, amount, currency, marking, scale, states_scale, payee, folder, respelt, lines
    )

    def written(key, text):
        return random.choice(RESPELLINGS)(text) if respelt[key] else text

    start = random.choice(DETOURS) if respelt["path"] else random.choice(["", "/.", "/"])
    arguments = {
        "amount": random.choice([facts.sent, format(facts.sent, "f")]),
        "currency": random.choice([currency, currency.lower()]),
        "payee": written("payee", payee),
        "path": "/".join([start, *folder, "file"]),
        "lines": [{"price": int(price * 100), "currency": code} for price, code in lines],
    }
    in_cents = {"x-money": {"currency_from": "currency", "minor_units": True}}
    properties = {
        "amount": {"x-money": money} if marking else {},
        "lines": {"items": {"properties": {"price": in_cents}}},
    }
    return facts, {
        "action": {"name": written("action", action), "arguments": arguments},
        "arguments_schema": {"properties": properties},
    }


def some_policy(random):
    def amounts():
        return {code: str(random.choice(SIZES[1:])) for code in ("EUR", random.choice([*PLACES]))}

    threshold = random.choice(
        [{"amounts": amounts()}] * 2 + [{"value": str(random.choice(SIZES[1:]))}]
    )
    offered = [
        {"argument": "amount", "operator": random.choice([*ORDERS]), **threshold},
        {"argument": "currency", "operator": "eq", "value": random.choice(["EUR", "jpy"])},
        {"argument": "payee", "operator": random.choice(["in", "not_in"]), "values": PAYEES[:2]},
        {"argument": "path", "operator": "within", "value": "/" + "/".join(random.choice(FOLDERS))},
        {
            "argument": "lines.*.price",
            "operator": random.choice([*ORDERS]),
            "amounts": amounts(),
            "over": random.choice([None, None, "any", "all", "sum", "sum"]),
        },
        {"argument": "lines", "operator": "lt", "value": "3", "over": "count"},
    ]
    chances = (0.6, 0.15, 0.25, 0.25, 0.25, 0.1)
    effect = random.choice(["approve", "approve", "approve", "review", "reject"])
    policy = {
        "effect": effect,
        "action": random.choice(["refund", "refund", None]),
        "conditions": [one for one, p in zip(offered, chances, strict=True) if random.random() < p],
    }
    if effect != "approve":
        policy["fallback"] = random.random() < 0.4
    elif random.random() < 0.4:
        limits = threshold.get("amounts") or amounts()
        per = random.choice(["payee", None])
        policy["budget"] = {"amounts": limits, "hours": 24, "argument": "amount", "per": per}
    return policy


def truth_of_lines(condition, policy, lines):
    approves = policy["effect"] == "approve"
    over = condition["over"] or ("all" if approves else "any")
    if over == "count":
        return len(lines) < int(condition["value"])
    if over == "sum":
        if len({code for _, code in lines}) > 1:
            return UNIT
        lines = [(sum(price for price, _ in lines), lines[0][1])]
    bounds, compare = condition["amounts"], ORDERS[condition["operator"]]
    truths = [compare(price, Decimal(bounds[code])) for price, code in lines if code in bounds]
    if len(truths) < len(lines):
        return (over == "any" and not approves and any(truths)) or FOREIGN
    return any(truths) if over == "any" else all(truths)


def truth_of(condition, policy, facts):
    if condition["argument"].startswith("lines"):
        return truth_of_lines(condition, policy, facts.lines)
    if condition["argument"] == "currency":
        return facts.currency == condition["value"].upper()
    if condition["argument"] == "payee":
        is_listed = facts.payee in condition["values"]
        if is_listed and facts.respelt["payee"]:
            return RESPELT
        return is_listed == (condition["operator"] == "in")
    if condition["argument"] == "path":
        above = tuple(condition["value"].split("/")[1:])
        return RESPELT if facts.respelt["path"] else facts.folder[: len(above)] == above
    if "amounts" in condition:
        if facts.marking and facts.currency not in condition["amounts"]:
            return FOREIGN
        if not facts.has_known_unit:
            return UNIT
        number, bound = facts.amount, Decimal(condition["amounts"][facts.currency])
    else:
        required = [one["value"].upper() for one in policy["conditions"] if one["operator"] == "eq"]
        if facts.marking == "free" and required != [facts.currency]:
            return UNIT
        number, bound = facts.sent, Decimal(condition["value"])
    compare, is_cap = ORDERS[condition["operator"]], condition["operator"].startswith("l")
    if compare(number, bound):
        return UNSURE if policy["effect"] == "approve" and is_cap and number < 0 else True
    return policy["effect"] != "approve" and not is_cap and compare(-number, bound) and UNSURE


class Model:
    def __init__(self, policies):
        self._policies, self._spent = policies, defaultdict(Decimal)

    def verdict(self, facts):
        """The effect, and the policies of which one decides it or all review it."""
        doubts = {}
        for name, policy in self._policies.items():
            truths = {truth_of(one, policy, facts) for one in policy["conditions"]}
            if policy["action"]:
                is_named = policy["action"] == facts.action
                truths.add(is_named and (RESPELT if facts.respelt["action"] else True))
            if False not in truths:
                doubts[name] = truths - {True}

        def those(effect, fallback=False):
            kinds = ((name, self._policies[name]) for name in doubts)
            return {
                n for n, p in kinds if (p["effect"], bool(p.get("fallback"))) == (effect, fallback)
            }

        def firm(names):
            unchecked = {name: doubts[name] - {UNSURE} for name in names}
            return {name for name, kinds in unchecked.items() if not kinds or RESPELT in kinds}

        if firm(those("reject")):
            return "reject", firm(those("reject"))
        reviews = those("review") | those("reject")
        holding = {name for name in those("approve") if not doubts[name]}
        counted = [name for name in those("approve") if FOREIGN not in doubts[name]]
        if holding and not reviews and self._charge(counted, facts):
            return "approve", holding
        if all(doubts[name] for name in reviews):
            rejecting = set() if holding else those("reject", True)
            if firm(rejecting):
                return "reject", firm(rejecting)
            reviews |= rejecting | those("review", True)
        return "review", reviews

    def _charge(self, names, facts):
        accounts = []
        for name in names:
            if budget := self._policies[name].get("budget"):
                accounts.append((name, facts.currency, budget["per"] and facts.payee))
                limit = budget["amounts"].get(facts.currency)
                if not (facts.has_known_unit and limit):
                    return False
                if not 0 <= facts.amount <= Decimal(limit) - self._spent[accounts[-1]]:
                    return False
        for account in accounts:
            self._spent[account] += facts.amount
        return True
