"""Prepared reads and writes give what the ORM gives, or refuse."""

from decimal import Decimal

import pytest
from django.db import models
from django.db.models import Exists, OuterRef
from django.test.utils import isolate_apps
from django.utils import timezone

from approvals.models import ApprovalRequest, Vote
from cases.models import Job, Step
from supervaize.db import prepared, statements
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


def test_a_write_is_the_orms(tenant, bot):
    bot.new_case()
    job = tenant.workspace.jobs.get()
    said = {"case": job.cases.get(), "name": "50% 'é'", "payload": "5", "cost": Decimal("0.10")}
    said["created_at"] = timezone.now()
    ours = [Step(index=number, **said) for number in range(1, 202)]
    job.message, job.fields = "Done", {"n": Decimal("1.0")}
    prepared.insert(*ours, along_with=[prepared.change(job, "message", "fields")])
    theirs = Step.objects.create(index=999, **said)
    stored = {row.pop("id"): (row.pop("index"), row) for row in Step.objects.values()}
    assert [stored[one.pk] for one in ours] == [(one.index, stored[theirs.pk][1]) for one in ours]
    assert list(Job.objects.values_list("message", "fields")) == [("Done", job.fields)]
    statements.run(*prepared.change_all(Step, '"index" > %s', [200], payload=[1]))
    assert [step.index for step in Step.objects.order_by("pk") if step.payload == [1]] == [201, 999]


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


@pytest.mark.parametrize(
    "options", [{"auto_now": True}, {"auto_now_add": True}, {"db_default": models.functions.Now()}]
)
def test_a_write_that_it_would_get_wrong_is_refused(options):
    with isolate_apps("cases"):
        members = {"__module__": "cases.models", "at": models.DateTimeField(**options)}
        row = type("Stamped", (models.Model,), members)()
    for write in (prepared.insert, lambda row: prepared.update(row, "at")):
        with pytest.raises(TypeError, match="cannot fill in"):
            write(row)
