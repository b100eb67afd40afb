"""Over policies, schemas, units, currencies and spellings, a verdict is what the sentence means."""

from collections import Counter
from random import Random

import pytest
from django.utils import timezone

from approvals.actions.tree import Tree
from approvals.models import Policy
from approvals.policies.arguments import Arguments
from approvals.policies.budgets import ReplayLedger
from approvals.policies.checking import faults_of
from approvals.policies.matching import Policies, Proposal
from approvals.policies.verdicts import judge
from supervaize.protocol.policies import PolicyRule
from tests.approvals.policies.model import Model, some_policy, some_situation

EFFECTS = {"approved": "approve", "pending": "review", "rejected": "reject"}


def some_policies(random):
    return {f"P{number}": some_policy(random) for number in range(random.randint(1, 4))}


def assert_agrees(effect, names, expected, about):
    wanted, candidates = expected
    assert effect == wanted, about
    assert set(names) == candidates if effect == "review" else names[0] in candidates, about


@pytest.mark.once
@pytest.mark.parametrize(
    ("seed", "sets"), [(0, 300), pytest.param(1, 1500, marks=pytest.mark.slow)]
)
def test_the_verdict_is_the_models(seed, sets):
    random, effects = Random(seed), Counter()
    for _ in range(sets):
        rules = some_policies(random)
        model, ledger = Model(rules), ReplayLedger(timezone.now())
        policies = Policies(
            Policy(name=name, definition=PolicyRule.read(rule).as_json())
            for name, rule in rules.items()
        )
        for facts, keys in (some_situation(random) for _ in range(20)):
            tree = Tree(keys["action"]["arguments"], keys["arguments_schema"])
            proposal = Proposal("bot", keys["action"]["name"], Arguments(tree))
            verdict = judge(proposal, policies.matches(proposal), ledger)
            for charge in verdict.charges:
                ledger.add(charge)
            names = [match.policy.name for match in verdict.applied]
            assert_agrees(verdict.effect, names, model.verdict(facts), (rules, keys))
            effects[verdict.effect, bool(verdict.charges), bool(verdict.doubts)] += 1
    assert len(effects) == 8
    assert min(effects.values()) > sets // 60


def test_so_are_the_trial_and_the_request(bot, manager):
    random, effects = Random(2), set()
    for number in range(20):
        rules = {f"{name}-{number}": rule for name, rule in some_policies(random).items()}
        rules = {name: rule for name, rule in rules.items() if not faults_of(PolicyRule.read(rule))}
        assert manager.put("/v1/policies", {"policies": rules, "remove_others": True}).ok
        model = Model(rules)
        for facts, keys in (some_situation(random) for _ in range(5)):
            tried = manager.post("/v1/policy-trials", {"agent": "bot", **keys})
            asked = bot.try_to_ask(**keys)
            names = [policy["name"] for policy in asked["policies"]]
            assert (tried["effect"], tried["policies"]) == (EFFECTS[asked["status"]], names)
            assert_agrees(tried["effect"], names, model.verdict(facts), (rules, keys))
            effects.add(tried["effect"])
    assert len(effects) == 3
