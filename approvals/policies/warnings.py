"""What a policy would do, or never do, that its author may not expect."""

from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches

from django.utils.translation import gettext as _

from approvals.declarations.applying import Declarations
from approvals.models import Declaration, Policy
from approvals.people import read_people
from approvals.policies import budgets, checking, matching, trouble
from approvals.policies.doubts import Doubt
from approvals.policies.drafts import undeclared_arguments
from approvals.policies.matching import Policies
from approvals.policies.recent import Recent
from scheduling import outbound
from supervaize.protocol.policies import ON_TEXT, Effect, PolicyRule
from supervaize.workspaces.models import Workspace


class Warnings:
    """Looks at policies as part of a whole set, which need not be the saved one."""

    def __init__(
        self, workspace: Workspace, policies: Iterable[Policy], declared: Declarations
    ) -> None:
        self._people, self._recent = read_people(workspace.pk), Recent(workspace, declared)
        self._declared = declared
        enabled = [policy for policy in policies if policy.rule.enabled]
        self._catch_alls = [policy for policy in enabled if _catches_all(policy.rule)]
        self._yielding = [policy for policy in enabled if _yields(policy.rule)]

    def about(self, policy: Policy) -> list[str]:
        if not policy.rule.enabled:
            return []
        return [
            *filter(None, [trouble.why_it_cannot_work(policy, self._people)]),
            *_about_its_reach(policy.rule),
            *self._about_four_eyes(policy),
            *self._about_the_others(policy),
            *(cause for _place, cause in undeclared_arguments(policy.rule, self._declared)),
            *self._about_its_names(policy.rule),
            *self._about_its_units(policy),
        ]

    def _about_four_eyes(self, policy: Policy) -> Iterator[str]:
        if policy.rule.four_eyes:
            yield _("A request that it matches is refused unless a member requested it.")
            able, quorum = trouble.head_count(policy, self._people)
            if able == quorum:
                yield _("All of its people must approve, so a request from one of them is refused.")

    def _about_the_others(self, policy: Policy) -> Iterator[str]:
        rule, said, others = policy.rule, "", []
        if _yields(rule):
            said = _("It never applies, since %s takes all of its requests.")
            others = [one for one in self._catch_alls if _covers(one.rule, rule)]
        elif _catches_all(rule):
            said = _("It takes all of the requests of %s, which then never applies.")
            others = [one for one in self._yielding if _covers(rule, one.rule)]
        if others:
            yield said % others[0] + " " + _("A policy for everything else should be a fallback.")

    def _about_its_names(self, rule: PolicyRule) -> Iterator[str]:
        unseen = [name for name in rule.action_names if not self._recent.has_action(name)]
        for name in unseen:
            said = _("No recent request has the action %s.") % name
            yield said + _suggestion(name, self._recent.actions)
        proposals = self._recent.proposals(rule)
        named = [condition.argument for condition in rule.conditions]
        named += filter(None, [rule.budget.argument, rule.budget.per] if rule.budget else [])
        for path in dict.fromkeys(named) if proposals or not unseen else ():
            if not self._recent.has_argument(rule, path):
                said = _("No recent request that it is for has the argument %s.") % path
                yield said + _suggestion(path, self._recent.paths(rule))

    def _about_its_units(self, policy: Policy) -> Iterator[str]:
        alone, budget = Policies([policy]), policy.rule.budget
        doubts: list[object] = []
        for proposal in self._recent.proposals(policy.rule):
            for match in (match for match in alone.matches(proposal) if not match.failed):
                doubts += match.doubts
                if budget and match.holds:
                    doubts.append(budgets.charge_of(policy, budget, proposal.arguments))
        for doubt in dict.fromkeys(doubts):
            if isinstance(doubt, Doubt) and doubt.is_about_unit:
                yield _("It cannot check some recent requests: %s.") % doubt + f" {doubt.remedy}"


def about_declaration(declared: Declaration) -> list[str]:
    """What its author may not expect of a declaration that was just saved."""
    said = [
        _("The policy %(policy)s can no longer be checked. %(cause)s")
        % {"policy": policy, "cause": cause}
        for policy in declared.workspace.policies.all()
        if policy.rule.enabled
        for _place, cause in undeclared_arguments(policy.rule, Declarations([declared]))
    ]
    if declared.run and not declared.secret_header_names:
        said.append(_("It has no secret header. One is never carried over to another host."))
    if declared.run and not declared.run.idempotency_header:
        said.append(_("With no idempotency header, a lost reply leaves its outcome unknown."))
    if declared.run and outbound.is_known_to_be_forbidden(declared.origin):
        said.append(_("Its address is private, and is not in SUPERVAIZE_OUTBOUND_ALLOW."))
    return said


def _about_its_reach(rule: PolicyRule) -> Iterator[str]:
    if rule.effect != Effect.APPROVE and rule.conditions and not rule.action_names:
        yield (
            _("It names no action, so it also rejects approvals that lack these arguments.")
            if rule.effect == Effect.REJECT
            else _("It names no action, so it also matches approvals that lack these arguments.")
        )
    is_for_all = not (rule.agent or rule.action_names or rule.conditions or rule.fallback)
    if rule.effect != Effect.REVIEW and is_for_all:
        yield _("It has no conditions, so it matches every approval.")
    for condition in rule.conditions:
        if condition.operator in ON_TEXT and (text := condition.wanted[0]) != text.strip():
            yield _("The space at an end of “%s” is compared too.") % text
        codes, stated = checking.required_codes(condition), checking.currencies_of(rule)
        if codes and stated and codes.isdisjoint(stated):
            yield _("It requires %s, and has no amount in that currency.") % min(codes)
        budget = rule.budget
        if budget and budget.amounts and budget.argument == condition.argument:
            for currency in sorted((condition.amounts or {}).keys() - budget.amounts.keys()):
                yield _("Its budget has no amount in %s, so it approves none.") % currency


def _catches_all(rule: PolicyRule) -> bool:
    return rule.effect != Effect.APPROVE and not (rule.conditions or rule.fallback)


def _yields(rule: PolicyRule) -> bool:
    """Whether a rule has no say in a request that another policy reviews or rejects."""
    return rule.effect == Effect.APPROVE or bool(rule.fallback)


def _covers(wide: PolicyRule, narrow: PolicyRule) -> bool:
    """Whether one policy is for every agent and action that another is for."""
    actions = narrow.action_names or [""]
    return wide.agent in (None, narrow.agent) and all(matching.names(wide, one) for one in actions)


def _suggestion(name: str, known: Sequence[str]) -> str:
    close = get_close_matches(name, known, n=1)
    return " " + (_("Did you mean %s?") % close[0] if close else _("Check its spelling."))
