"""Whatever an agent sends, the work of taking and showing it grows no faster than its size.

Work is counted in function calls, which unlike time is the same on every machine.
"""

import random
import sys
from functools import reduce

import pytest
from django.core.exceptions import ValidationError

from approvals.forms import parsing
from scheduling.cron import Cron
from supervaize.protocol import exact_json
from supervaize.protocol.errors import Invalid
from supervaize.workbench import line_diffs, markdown
from tests.support.clients import CENTS, payment
from tests.support.pages import Page
from tests.support.tenant import browser_of

pytestmark = pytest.mark.once
CALLS_PER_BYTE, CALLS_FOR_ANY_PAGE = 1500, 600_000
MARKUP_PER_BYTE, MARKUP_OF_ANY_PAGE = 250, 30_000


class TooMuchWork(BaseException):
    """Not an Exception, so that no view answers it with a 500 page and goes on."""


class Allowance:
    def __init__(self, calls):
        self.left = calls

    def __enter__(self):
        sys.setprofile(self._spend)
        return self

    def __exit__(self, *_):
        sys.setprofile(None)

    def _spend(self, _frame, event, _argument):
        self.left -= event in ("call", "c_call")
        if self.left < 0:
            raise TooMuchWork


def rows_of(schema):
    return {"rows": {"items": schema}}


NAMES = [f"k{number}" for number in range(250)]
HOSTILE = {
    "digits": lambda: payment(it=f"{'1' * 30_000}x"),
    "a key for each row": lambda: payment(rows=[{name: 1} for name in NAMES]),
    "ordinary rows": lambda: payment(
        rows_of({"properties": {"price": CENTS}}),
        rows=[{"item": "Part", "price": n, "paid": True} for n in range(700)],
        currency="EUR",
    ),
    "many missing members": lambda: payment(
        rows_of({"properties": {name: {} for name in NAMES}}), rows=[{}] * 250
    ),
    "many options": lambda: payment(
        rows_of({"enum": NAMES, "enumNames": NAMES[::-1]}), rows=["k0"] * 250
    ),
    "long options": lambda: payment(
        rows_of({"properties": {"a": {"enum": ["a", "b " * 3000]}}}), rows=[{}] * 1000
    ),
    "deep names": lambda: payment(
        it=reduce(lambda inner, n: {"n" * 300: inner}, range(25), [1] * 900)
    ),
    "long words on each row": lambda: payment(
        rows_of({"properties": {"a": {"title": "t " * 2000, "description": "d" * 4000}}}),
        rows=[{"a": 1}, 1] * 250,
    ),
    "a long name above each row": lambda: payment(**{"n" * 5000: [1] * 500}),
    "many editable paths": lambda: payment(
        None, [f"rows.*.{name}" for name in NAMES[:200]], rows=[{name: 1} for name in NAMES]
    ),
    "repeated lines": lambda: payment(old="a\nb\nc\n" * 60, new="c\nb\n" * 90),
}


def take_and_show(tenant, bot, browser, *rounds):
    """Asks, and opens each page that shows the last round. Returns that one's review page."""
    size = sum(len(exact_json.dumps(keys)) for keys in rounds)
    case, name = bot.new_case(), f"r{tenant.workspace.requests.count()}"
    with Allowance(CALLS_FOR_ANY_PAGE + CALLS_PER_BYTE * size):
        for number, keys in enumerate(rounds, 1):
            request = bot.ask(case, approval_request_id=name, round=number, **keys)
            if number < len(rounds):
                assert tenant.manager.decide(request, "request_changes", feedback="No").ok
        assert browser.get("/admin/").status_code == 200
        address = tenant.request_row(request).get_absolute_url()
        shown = browser.get(address)
    assert len(shown.content) < MARKUP_OF_ANY_PAGE + MARKUP_PER_BYTE * size
    page = Page(browser, address, shown)
    with Allowance(CALLS_FOR_ANY_PAGE + CALLS_PER_BYTE * size):
        page.press("Approve")
    assert bot.status(request) == "approved"
    return page


@pytest.mark.parametrize(
    "shape",
    [pytest.param(name, marks=[] if n < 2 else pytest.mark.slow) for n, name in enumerate(HOSTILE)],
)
def test_a_small_request_makes_little_work(tenant, bot, reviewer, shape):
    take_and_show(tenant, bot, browser_of(reviewer), HOSTILE[shape]())


def test_a_new_row_of_a_schema_that_holds_itself_is_small(bot, review):
    node = {"type": "object", "properties": {name: {"$ref": "#/$defs/n"} for name in NAMES[:20]}}
    schema = {"$defs": {"n": node}, "properties": rows_of({"$ref": "#/$defs/n"})}
    page = review(bot.ask(**payment(rows=[]), arguments_schema=schema))
    with Allowance(5_000_000):
        assert "rows, row 1, k19" in page.press("Add a row").labels


def value(chance, depth=0):
    kind = chance.choice("nnsstld"[: 7 if depth < 3 else 5])
    many = chance.choice([0, 1, 3, 40] if depth < 2 else [0, 1, 3])
    if kind == "l":
        return [value(chance, depth + 1) for _ in range(many)]
    if kind == "d":
        names = chance.sample([*NAMES, "old", "new", "*", "a.b"], many)
        return {name: value(chance, depth + 1) for name in names}
    return text(chance) if kind == "s" else chance.choice([None, True, 0, 10**30, "1.10"])


def text(chance):
    pieces = [
        *"0 1.,-+e\n\r|*_`[]()<>#\\€:/T",
        "\u200d",
        "\u0301",
        "1,000",
        "](",
        "MON-",
        "http://",
    ]
    runs = ("".join(chance.choices(pieces, k=chance.randint(1, 3))) for _ in range(3))
    return "".join(run * chance.choice([1, 1, 3, 150]) for run in runs)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_random_requests_make_little_work(tenant, bot, reviewer, seed):
    chance = random.Random(seed)
    rounds = [
        {
            **payment(a=value(chance), rows=[value(chance, 1) for _ in range(30)]),
            "description": text(chance),
            "payload": {"it": value(chance)},
        }
        for _ in range(2)
    ]
    take_and_show(tenant, bot, browser_of(reviewer), *rounds)


READERS = [
    parsing.read_typed_number,
    parsing.read_moment,
    parsing.read_date,
    parsing.split_currency,
    exact_json.parse,
    markdown.render,
    lambda typed: Cron.read(typed[:200], "UTC"),
    lambda typed: line_diffs.draw(typed, typed[::-1]),
]


@pytest.mark.parametrize("read", READERS)
def test_random_text_is_read_or_refused_with_little_work(no_secrets, read):
    chance, answers = random.Random(28), 0
    for typed in (text(chance) for _ in range(60)):
        with Allowance(30_000 + CALLS_PER_BYTE * len(typed)):
            try:
                read(typed)
            except (ValidationError, Invalid) as refusal:
                assert str(refusal)  # noqa: PT017 - either ending is right
            answers += 1
    assert answers == 60


def test_the_allowance_ends_work_that_grows_faster():
    with pytest.raises(TooMuchWork), Allowance(1000):
        [str(left + right).strip() for left in NAMES for right in NAMES]
