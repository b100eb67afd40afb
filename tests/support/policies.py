"""Rules, and requests for them to judge."""

CENTS = {"currency_from": "currency", "minor_units": True}
WHOLE = {"currency_from": "currency"}
FINANCE = {"reviewers": {"teams": ["finance"]}}


def condition(argument, operator, value, over=None):
    """A list is its `values`, and a dict its `amounts`."""
    key = {list: "values", dict: "amounts"}.get(type(value), "value")
    return {"argument": argument, "operator": operator, key: value, "over": over}


def rule(effect, *conditions, action="refund", **keys):
    said = [condition(*parts) for parts in conditions]
    return {"effect": effect, "action": action, "conditions": said, **keys}


def refund_of(amount, currency="EUR", money=WHOLE, **more):
    """The keys of a request for a refund whose amount has this `x-money`."""
    arguments = {"amount": amount, "currency": currency, **more}
    schema = {"properties": {"amount": {"x-money": money} if money else {}}}
    return {"action": {"name": "refund", "arguments": arguments}, "arguments_schema": schema}


def call_of(name="refund", **arguments):
    return {"action": {"name": name, "arguments": arguments}}


def verdict(bot, keys):
    """A new request's status, and then the policies that apply to it."""
    asked = bot.try_to_ask(**keys)
    return (asked["status"], *(policy["name"] for policy in asked["policies"]))
