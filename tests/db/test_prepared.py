"""Prepared reads give what the ORM gives, or refuse."""

from decimal import Decimal

import pytest
from django.db import models
from django.db.models import Exists, OuterRef
from django.utils import timezone

from approvals.models import ApprovalRequest, Vote
from supervaize.db import prepared
from supervaize.db.prepared import Prepared
from tests.support.clients import refund

REQUESTS = ApprovalRequest.objects.order_by("pk")
HAS_VOTES = Exists(Vote.objects.filter(request=OuterRef("pk")))


def state_of(row, depth=2):
    """A row's loaded values with their types, and those of the rows that came with it."""
    if row is None:
        return None
    own = {name: (type(value), value) for name, value in vars(row).items() if name != "_state"}
    related = row._state.fields_cache.items() if depth else ()
    return own, row._state.adding, {name: state_of(other, depth - 1) for name, other in related}


@pytest.mark.parametrize(
    "build",
    [
        lambda workspace, title: REQUESTS.filter(workspace=workspace),
        lambda workspace, title: REQUESTS.filter(workspace=workspace, title=title),
        lambda workspace, title: REQUESTS.exclude(title=title).only("title", "job")[:1],
        lambda workspace, title: REQUESTS.select_related("job__agent", "redemption"),
        lambda workspace, title: REQUESTS.annotate(voted=HAS_VOTES).defer("payload"),
        lambda workspace, title: REQUESTS.filter(title__startswith="100%").select_for_update(),
        lambda workspace, title: REQUESTS.annotate(odd=models.F("revision") % 2),
    ],
)
def test_a_read_is_the_orms(tenant, bot, reviewer, build):
    spent = bot.ask(title="100% 'é'", action=refund(), payload={"b": Decimal("1.10"), "a": None})
    assert reviewer.decide(spent, "approved").ok
    assert bot.redeem(spent, refund()).ok
    bot.ask(title="Other")
    query = Prepared(build)
    for title in ("100% 'é'", "Other"):
        expected = [state_of(row) for row in build(tenant.workspace.pk, title)]
        assert expected
        assert [state_of(row) for row in query(tenant.workspace.pk, title)] == expected


@pytest.mark.parametrize(
    ("build", "value", "cause"),
    [
        (lambda key: REQUESTS.filter(pk=key).prefetch_related("votes"), 1, "cannot prefetch"),
        (lambda key: REQUESTS.filter(pk=key).values("title"), 1, "gives instances"),
        (lambda key: REQUESTS.filter(step=key), None, "compare with None"),
    ],
)
def test_a_read_that_it_would_get_wrong_is_refused(db, build, value, cause):
    with pytest.raises(TypeError, match=cause):
        Prepared(build)(value)


@pytest.mark.parametrize("title", ["it's", "%s", "%%", "100%", "$1", "a\\", "\\'; --", "é"])
def test_a_fixed_value_stays_text(tenant, bot, title):
    bot.ask(title=title)
    bot.ask(title="Other")
    query = Prepared(lambda workspace: REQUESTS.filter(title=title).filter(workspace=workspace))
    assert [row.title for row in query(tenant.workspace.pk)] == [title]


def test_a_new_row_is_the_orms(tenant):
    given = {"workspace": tenant.workspace, "title": "Hello", "created_at": timezone.now()}
    ours, other = (prepared.new(ApprovalRequest, **given) for _ in range(2))
    assert state_of(ours) == state_of(ApprovalRequest(**given))
    assert ours.policies is not other.policies
    with pytest.raises(TypeError, match="no field 'titel'"):
        prepared.new(ApprovalRequest, titel="Hello")
