"""Writes that are held back store what the ORM's would, and no read can tell."""

import random
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from django.db import IntegrityError, models
from django.test.utils import isolate_apps
from django.utils import timezone

from cases.models import Job, Step
from supervaize.db import transactions, write_statements, writes


@pytest.fixture
def case(tenant, bot):
    bot.new_case()
    return tenant.workspace.cases.get()


class Undo(Exception):
    pass


def rename_above(index, name):
    writes.sweep(Step, write_statements.update(Step, {"name": name}, '"index" > %s', [index]))


def test_a_write_is_the_orms(case):
    job = case.job
    said = {"case": case, "name": "50% 'é'", "payload": "5", "cost": Decimal("0.10")}
    said["created_at"] = timezone.now()
    ours = [Step(index=number, **said) for number in range(1, 202)]
    job.message, job.fields = "Done", {"n": Decimal("1.0")}
    with transactions.atomic():
        writes.add(*ours)
        writes.save(job, "message", "fields")
    theirs = Step.objects.create(index=999, **said)
    stored = {row.pop("id"): (row.pop("index"), row) for row in Step.objects.values()}
    assert [stored[one.pk] for one in ours] == [(one.index, stored[theirs.pk][1]) for one in ours]
    assert list(Job.objects.values_list("message", "fields")) == [("Done", job.fields)]


@pytest.mark.parametrize("seed", range(8))
def test_any_order_of_writes_reads_and_savepoints_acts_as_if_none_were_held(case, seed):
    chance, names, rows, numbers = random.Random(seed), {}, {}, iter(range(1, 10_000))

    def act(depth):
        number, move = next(numbers), chance.choice("aakkssswwdrnu" if depth < 2 else "akswd")
        if move in "ak":
            rows[number], names[number] = Step(case=case, index=number, name="new"), "new"
            if move == "k":
                writes.reserve_keys({Step: chance.randint(0, 3)})
                writes.give_key(rows[number])
            writes.add(rows[number])
        elif move == "s" and names:
            row = rows[chance.choice(sorted(names))]
            row.name = names[row.index] = f"saved {number}"
            writes.save(row, "name")
        elif move == "w":
            rename_above(above := chance.randrange(number), f"swept {number}")
            names.update({index: f"swept {number}" for index in names if index > above})
        elif move == "d" and names:
            del names[index := chance.choice(sorted(names))]
            writes.sweep(Step, ('DELETE FROM cases_step WHERE "index" = %s', [index]))
        elif move == "r":
            assert dict(Step.objects.values_list("index", "name")) == names
        elif move in "nu":
            nested(depth, undone=move == "u")

    def nested(depth, *, undone):
        before = dict(names)
        with suppress(Undo), transactions.atomic(savepoint=True):
            for _ in range(5):
                act(depth + 1)
            if undone:
                names.clear()
                names.update(before)
                raise Undo

    for _ in range(6):
        with transactions.atomic():
            for _ in range(12):
                act(0)
    assert dict(Step.objects.values_list("index", "name")) == names
    assert dict(Step.objects.values_list("index", "pk")) == {one: rows[one].pk for one in names}


def test_a_held_write_that_breaks_a_constraint_fails_its_whole_transaction(case):
    @transactions.atomic()
    def add_twice():
        case.name = "Changed"
        writes.save(case, "name")
        writes.add(Step(case=case, index=1), Step(case=case, index=1))

    with pytest.raises(IntegrityError):
        add_twice()
    case.refresh_from_db()
    assert (case.name != "Changed", case.steps.count()) == (True, 0)


@pytest.mark.parametrize(
    "options", [{"auto_now": True}, {"auto_now_add": True}, {"db_default": models.functions.Now()}]
)
def test_a_write_that_it_would_get_wrong_is_refused(options):
    with isolate_apps("cases"):
        members = {"__module__": "cases.models", "at": models.DateTimeField(**options)}
        row = type("Stamped", (models.Model,), members)()
    for write in (writes.add, lambda row: writes.save(row, "at")):
        with pytest.raises(TypeError, match="cannot fill in"):
            write(row)


def test_both_readings_of_a_repeated_hour_keep_their_own_time(tenant):
    first = datetime(2026, 10, 25, 2, 30, tzinfo=ZoneInfo("Europe/Paris"))
    for moment in (first, first.replace(fold=1)):
        tenant.workspace.restored_at = moment
        writes.save(tenant.workspace, "restored_at")
        tenant.workspace.refresh_from_db()
        assert tenant.workspace.restored_at.timestamp() == moment.timestamp()
