"""Trying policies: a set on one action, or one policy on recent requests. Nothing is stored."""

import copy
from dataclasses import dataclass

from django.utils import timezone
from django.utils.translation import gettext as _

from approvals import building, requirements
from approvals.declarations.applying import read_declarations
from approvals.models import ApprovalRequest, Policy
from approvals.people import People, people_of
from approvals.policies import matching, routing, verdicts, wording
from approvals.policies.arguments import Arguments
from approvals.policies.budgets import ReadOnlyLedger, ReplayLedger
from approvals.policies.drafts import Drafts
from approvals.policies.matching import Policies, Proposal
from approvals.policies.verdicts import Verdict
from approvals.requirements import Unmeetable
from supervaize.protocol.approvals import Ask
from supervaize.protocol.errors import Invalid
from supervaize.protocol.policies import Effect, PolicyTrial
from supervaize.protocol.statuses import RequestKind
from supervaize.workspaces import rules
from supervaize.workspaces.access import Actor
from supervaize.workspaces.masking import Mask

_TRIED = 100
_OUTCOMES = {Effect.APPROVE: "approved", Effect.REJECT: "rejected", Effect.REVIEW: "pending"}


@dataclass(frozen=True)
class Result:
    """Whether a request would now be approved, rejected, pending or refused, and why."""

    request: ApprovalRequest
    outcome: str
    reasons: list[str]


def try_action(actor: Actor, trial: PolicyTrial) -> Verdict:
    """The verdict that policies would give on this action, with budgets as they stand."""
    actor.require_manager("try policies")
    workspace = actor.workspace
    if not workspace.agents.filter(slug=trial.agent).exists():
        raise Invalid.at("agent", f"This workspace has no agent {trial.agent!r}.")
    current = rules.current(workspace)
    if trial.policies is None:
        policies = current.get(matching.read_policies)
    else:
        policies = Policies(Drafts(workspace).of_all(trial.policies))
    asked = Ask.read({"action": trial.action, "arguments_schema": trial.arguments_schema})
    declarations = current.get(read_declarations)
    alike = declarations.like(trial.action.name)
    declared = declarations.of(asked.model_copy(update={"run": bool(alike and alike.run)}))
    tree = building.build_request(asked, declared).argument_tree()
    proposal = Proposal(trial.agent, trial.action.name, Arguments(tree))
    return verdicts.judge(proposal, policies.matches(proposal), ReadOnlyLedger(current))


def try_on_recent(draft: Policy) -> tuple[int, list[Result]]:
    """Try a policy on recent requests. Returns how many, and a result for each match.

    They are tried in the order of their asking, beside the other policies, against budgets that
    begin unused.
    """
    workspace = draft.workspace
    approvals = workspace.requests.filter(kind=RequestKind.APPROVAL).select_related("agent", "job")
    bulky = ("payload", "description", "job__payload", "job__fields")
    recent = approvals.defer(*bulky).prefetch_related("requirements").order_by("-pk")[:_TRIED]
    draft = copy.copy(draft)
    draft.rule = draft.rule.model_copy(update={"enabled": True})
    alone, people = Policies([draft]), people_of(workspace)
    policies = Policies([draft, *workspace.policies.exclude(name=draft.name)])
    # A trial judges the policies alone, and so overlooks a restore as it does a freeze.
    unrestored = copy.copy(workspace)
    unrestored.restored_at, unrestored.policies_paused = None, False
    results, ledger = [], ReplayLedger(timezone.now())
    for stored in reversed(recent):
        request, ledger.now = _as_if_new(stored, workspace.mask), stored.created_at
        request.workspace = unrestored
        result = _result_for(request, policies, people, ledger)
        if _matches(alone, request):
            results.append(result)
    return len(recent), results[::-1]


def reasons_for(verdict: Verdict) -> list[str]:
    """A verdict's reasons, each as a sentence."""
    reasons = [
        (_("Approved by the policy %s") if note.approved else _("Not approved by the policy %s"))
        % f"{note.match.policy}: {note.reason}."
        for note in verdict.notes
    ]
    for match in verdict.applied if verdict.effect != Effect.APPROVE else ():
        said = {
            "policy": match.policy,
            "who": wording.reviewers_in_words(match.rule),
            "why": verdicts.why_it_applies(match) or _("its conditions hold"),
        }
        if verdict.effect == Effect.REJECT:
            reasons.append(_("Rejected by the policy %(policy)s: %(why)s.") % said)
        else:
            reasons.append(_("Sent to %(who)s by the policy %(policy)s: %(why)s.") % said)
    if not verdict.applied:
        reasons.append(_("No policy decides or routes it, so any one reviewer may."))
    return reasons


def _matches(alone: Policies, request: ApprovalRequest) -> bool:
    """Whether the tried policy approves, rejects or routes a request, as its effect says."""
    for match in alone.matches(routing.proposal_of(request)):
        if match.rule.fallback:
            return any(one["name"] == match.policy.name for one in request.policies)
        return match.holds if match.effect == Effect.APPROVE else not match.failed
    return False


def _as_if_new(stored: ApprovalRequest, mask: Mask) -> ApprovalRequest:
    request = copy.copy(stored)
    # Or trying "starts with" again and again would spell a secret out.
    request.action_name, request.arguments = mask([stored.action_name, stored.proposed_arguments])
    request.created_at = timezone.now()
    request.policies, request.barred, request.policy_notes = [], [], []
    return request


def _result_for(
    request: ApprovalRequest, policies: Policies, people: People, ledger: ReplayLedger
) -> Result:
    own, request.required = [item for item in request.required if not item.policy], []
    try:
        requirements.add(request, own, people)
        verdict = routing.apply(request, policies, people, ledger)
    except Unmeetable as error:
        return Result(request, "refused", [error.cause])
    return Result(request, _OUTCOMES[verdict.effect], reasons_for(verdict))
