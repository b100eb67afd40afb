"""A policy in words. They are made from the checks that judge requests, so the two agree."""

from collections.abc import Iterable, Iterator
from decimal import Decimal

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from approvals.actions.money import Amount
from approvals.policies.conditions import Check, checks_of
from supervaize.protocol.approvals import Reviewers
from supervaize.protocol.policies import Budget, Effect, Operator, Over, PolicyRule

OPERATORS = {
    Operator.BELOW.value: gettext_lazy("is below"),
    Operator.AT_MOST.value: gettext_lazy("is at most"),
    Operator.ABOVE.value: gettext_lazy("is above"),
    Operator.AT_LEAST.value: gettext_lazy("is at least"),
    Operator.IS.value: gettext_lazy("is"),
    Operator.IS_NOT.value: gettext_lazy("is not"),
    Operator.IN.value: gettext_lazy("is one of"),
    Operator.NOT_IN.value: gettext_lazy("is none of"),
    Operator.STARTS_WITH.value: gettext_lazy("starts with"),
    Operator.ENDS_WITH.value: gettext_lazy("ends with"),
    Operator.CONTAINS.value: gettext_lazy("contains"),
    Operator.WITHIN.value: gettext_lazy("is within the folder"),
}
OVER = {
    Over.ANY.value: gettext_lazy("any"),
    Over.ALL.value: gettext_lazy("every"),
    Over.SUM.value: gettext_lazy("the sum of"),
    Over.COUNT.value: gettext_lazy("the number of"),
}
_VALUES_SHOWN = 8


def sentence(rule: PolicyRule) -> str:
    """What a policy does, and then what it does at the edges of its conditions."""
    checks = checks_of(rule)
    what = _(" or ").join(rule.action_names) or _("any approval")
    if rule.agent:
        what = _("%(what)s from %(agent)s") % {"what": what, "agent": rule.agent}
    if checks:
        conditions = _(" and ").join(map(condition_in_words, checks))
        what = _("%(what)s where %(conditions)s") % {"what": what, "conditions": conditions}
    if rule.effect == Effect.REJECT:
        said = _("Reject %s") % what
    elif rule.effect == Effect.REVIEW:
        said = _("Send %(what)s to %(who)s") % {"what": what, "who": reviewers_in_words(rule)}
    else:
        said = _("Approve %s") % what
    if rule.budget:
        said += _(", within %s") % budget_in_words(rule.budget, _amounts(rule.budget.limits))
    if rule.fallback:
        said += _(", if no other policy settles it")
    return " ".join([f"{said}.", *_fine_print(rule, checks)])


def reviewers_in_words(rule: PolicyRule) -> str:
    if rule.effect == Effect.REJECT:
        return _("the managers")
    turns = [_people(stage.reviewers, stage.quorum) for stage in rule.stages or ()]
    who = _(", then ").join(turns) or _people(rule.reviewers, rule.quorum)
    extras = (
        (rule.four_eyes, _("not the requester")),
        (rule.separate_people, _("who count for nothing else")),
        (
            rule.require_comment,
            _("with a comment if %s") % _(" or ").join(rule.require_comment or ()),
        ),
    )
    return ", ".join([who, *(words for applies, words in extras if applies)])


def condition_in_words(check: Check) -> str:
    condition = check.condition
    subject = f"{OVER[check.over]} {condition.argument}" if check.is_on_list else condition.argument
    if condition.amounts:
        values = _(" or ").join(map(str, _amounts(check.thresholds)))
    else:
        values = ", ".join(map(_quoted, condition.wanted[:_VALUES_SHOWN]))
    if (more := len(condition.wanted) - _VALUES_SHOWN) > 0:
        values += _(" and %d more") % more
    return f"{subject} {OPERATORS[condition.operator]} {values}"


def budget_in_words(budget: Budget, limits: Iterable[Amount]) -> str:
    limit = _(" and ").join(amount_in_words(budget, amount) for amount in limits)
    spans: dict[float, str] = {
        1: _("the hour's budget of %(limit)s"),
        24: _("the day's budget of %(limit)s"),
        168: _("the week's budget of %(limit)s"),
    }
    span = spans.get(budget.hours, _("a budget of %(limit)s in %(hours)g hours"))
    words = span % {"limit": limit, "hours": budget.hours}
    if budget.per:
        return _("%(budget)s for each %(per)s") % {"budget": words, "per": budget.per}
    return words


def amount_in_words(budget: Budget, amount: Amount) -> str:
    return str(amount) if budget.argument else _("%s approval(s)") % amount


def _fine_print(rule: PolicyRule, checks: list[Check]) -> Iterator[str]:
    if any(check.ignores_sign and max(check.thresholds.values()) >= 0 for check in checks):
        yield _("It also applies to a negative number of that size.")
    if any(check.refuses_negatives for check in checks) or (rule.budget and rule.budget.argument):
        yield _("It approves nothing negative.")
    if any(condition.amounts for condition in rule.conditions) and rule.effect != Effect.APPROVE:
        yield (
            _("Other currencies go to the managers.")
            if rule.effect == Effect.REJECT
            else _("It applies to any amount in another currency.")
        )
    if rule.allow_grants:
        yield _("A reviewer may also approve the next ones in the same job.")
    if rule.redeem_within_hours:
        yield _("An approval lapses after %g hour(s).") % rule.redeem_within_hours


def _amounts(by_currency: dict[str, Decimal]) -> list[Amount]:
    return [Amount(number, currency) for currency, number in by_currency.items()]


def _quoted(text: str) -> str:
    """A value, in quotation marks if its ends could not be seen otherwise."""
    return text if text and text == text.strip() and "," not in text else f"“{text}”"


def _people(reviewers: Reviewers | None, quorum: int | None) -> str:
    names = ", ".join(reviewers.teams + reviewers.users) if reviewers else _("all reviewers")
    return _("%(count)d of %(who)s") % {"count": quorum or 1, "who": names}
