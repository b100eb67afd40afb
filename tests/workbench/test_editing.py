"""Changing an action on the review page, and confirming the change."""

import pytest

from tests.support.clients import CENTS, invoice, payment


def arguments_of(bot, request):
    return bot.get(request)["action"]["arguments"]


def test_an_edit_is_shown_and_confirmed_before_anything_is_recorded(tenant, bot, review):
    request = bot.ask(
        **payment(
            {"amount": {**CENTS, "title": "Sum", "description": "Net"}}, amount=8990, currency="EUR"
        )
    )
    page, events = review(request), len(tenant.events())
    assert "Sum (amount) (EUR) Net" in page
    page = page.fill({"Sum": "45", "Comment": "Half"}).press("Approve")
    assert "Before After Sum (amount) 89.90 EUR (8990) 45.00 EUR (4500)" in page
    assert (bot.get(request)["votes"], len(tenant.events())) == ([], events)
    page = page.press("Go back and change it")
    assert (page["Sum"], page["Comment"], bot.status(request)) == ("45", "Half", "pending")
    assert "Approved, with changed values" in page.press("Approve").press("Confirm and approve")
    assert (arguments_of(bot, request)["amount"], bot.get(request)["feedback"]) == (4500, "Half")


@pytest.mark.parametrize("typed", [{}, {"amount": "89,9"}])
def test_an_approval_that_changes_nothing_is_one_click(bot, review, typed):
    request = bot.ask(
        **payment(
            {"amount": {"format": "decimal"}},
            amount="89.90",
            on=True,
            note=None,
            lines=[{"a": "x\ny", "b": False}],
        )
    )
    review(request).fill(typed).press("Approve")
    assert (bot.status(request), bot.get(request)["revision"]) == ("approved", 1)


def test_a_confirmation_covers_only_what_it_showed(bot, review, manager):
    request = bot.ask(**payment(amount="100.00", payee="Ada"), quorum=2)
    page = review(request).fill({"amount": "60"}).press("Approve")
    page = page.fill({"argument_0": "6000"}).press("Confirm and approve")
    assert "amount 100.00 6000" in page
    assert manager.decide(request, "approved", arguments={"payee": "Eve"}).ok
    page = page.press("Confirm and approve")
    assert "This request has changed" in page
    assert (page["amount"], page["payee"], len(bot.get(request)["votes"])) == ("6000", "Eve", 1)


def test_an_edit_that_a_policy_rejects_is_refused_before_the_confirmation(tenant, bot, review):
    tenant.policy(
        "Cap", effect="reject", conditions=[{"argument": "amount", "operator": "gt", "value": 100}]
    )
    assert "Policy 'Cap' rejects" in review(bot.ask(**payment(amount=5))).fill(
        {"amount": "500"}
    ).press("Approve")


def test_a_table_has_an_input_only_at_each_editable_path(bot, review):
    request = bot.ask(**invoice(["lines.*.quantity", "payee.iban"], count=200))
    page = review(request)
    assert "Row Item Quantity Price 1 Part 1 12.50 EUR (1250)" in page
    rows = [f"Lines, row {number}, Quantity" for number in range(1, 201)]
    assert (page.labels, "Add a row" in page) == (
        ["payee, iban", *rows, "Comment", "A question or a remark"],
        False,
    )
    page = page.fill({rows[149]: "0"}).press("Approve")
    assert "Part 150 Enter more than 0." in page
    page = page.fill({rows[149]: "7"}).press("Approve")
    assert "Before After Lines, row 150, Quantity 150 7 Confirm" in page
    page.press("Confirm and approve")
    assert [line["quantity"] for line in arguments_of(bot, request)["lines"]] == [
        *range(1, 150),
        7,
        *range(151, 201),
    ]


@pytest.mark.parametrize("has_schema", [True, False])
def test_rows_are_added_and_removed(bot, review, has_schema):
    keys = invoice(["lines"])
    request = bot.ask(
        **{**keys, "arguments_schema": keys["arguments_schema"] if has_schema else None}
    )
    page = review(request).fill({"remove_argument_0": "0", "argument_0_2_1": "9"})
    page = (
        page.press("Add a row")
        .press("Add a row")
        .fill({"argument_0_3_0": "Pallet"})
        .press("Approve")
    )
    assert page.words.count("This cannot be left empty.") == 2
    names = [name for name in page.labels if "row 4," in name]
    page = page.fill(
        dict(zip(names, ["Pallet", "1", "5" if has_schema else "500"], strict=True))
    ).press("Approve")
    assert "row 1 item Part 1".lower() in page.words.lower()
    assert "row 3, quantity 3 9" in page.words.lower()
    page.press("Confirm and approve")
    assert [[*line.values()] for line in arguments_of(bot, request)["lines"]] == [
        ["Part 2", 2, 1250],
        ["Part 3", 9, 1250],
        ["Pallet", 1, 500],
    ]


def test_an_error_finds_its_row_after_another_is_removed(bot, review):
    page = (
        review(bot.ask(**invoice(["lines"])))
        .fill({"remove_argument_0": "0", "Lines, row 3, Quantity": "0"})
        .press("Approve")
    )
    assert 'id="id_argument_0_2_1_error">Enter more than 0.' in page.markup
    assert "There must be at least 1." in page.fill({"remove_argument_0": ["0", "1", "2"]}).press(
        "Approve"
    )


def test_typing_never_lands_in_a_row_that_a_colleague_moved(bot, review, manager):
    keys = invoice(["lines"])
    request, lines = bot.ask(**keys, quorum=2), keys["action"]["arguments"]["lines"]
    page = review(request).fill({"Lines, row 1, Quantity": "77"})
    assert manager.decide(request, "approved", arguments={"lines": lines[::-1]}).ok
    page = page.press("Approve")
    assert (page["Lines, row 1, Quantity"], "Lines, row 1, Quantity: 77" in page) == ("3", True)


def test_an_optional_argument_can_be_filled_in_and_a_nullable_one_emptied(bot, review):
    properties = {"memo": {"type": "string"}, "on": {"type": ["string", "null"], "format": "date"}}
    request = bot.ask(**payment(properties, ["memo", "on"], on="2027-01-01"))
    review(request).approve({"memo": "Thanks", "on": ""})
    assert arguments_of(bot, request) == {"on": None, "memo": "Thanks"}


def test_an_added_row_that_shows_its_defaults_is_an_edit(bot, review):
    line = {"type": "object", "properties": {"item": {"type": "string", "default": "Shipping"}}}
    request = bot.ask(**payment({"lines": {"items": line}}, lines=[{"item": "Tape"}]))
    page = review(request).press("Add a row").press("Approve")
    assert "lines, a new row not there item Shipping" in page
    page.press("Confirm and approve")
    assert arguments_of(bot, request) == {"lines": [{"item": "Tape"}, {"item": "Shipping"}]}


def test_what_an_input_would_clip_is_also_written_out(bot, review):
    row = {"item": "Consulting. NOTE this recurs monthly", "count": 1000000009}
    assert "recurs monthly 1000000009" in review(bot.ask(**payment(lines=[row])))


def test_a_moment_is_confirmed_in_the_reviewers_zone(bot, review):
    schema = {"at": {"type": "string", "format": "date-time"}}
    page = review(bot.ask(**payment(schema, at="2027-03-04T09:00:00Z")))
    page.browser.cookies["zone"] = "Europe/Paris"
    page = page.fill({"at": "2027-03-05 00:30"}).press("Approve")
    assert "5 Mar 2027, 00:30 CET (2027-03-04T23:30:00Z)" in page


def test_a_new_round_marks_a_changed_default(bot, reviewer, review):
    def ask(iban, round):
        form = {"answer": {"fields": [{"name": "IBAN", "default": iban}]}}
        return bot.ask(approval_request_id="r", kind="approval", form=form, round=round)

    assert reviewer.decide(ask("DE01", 1), "request_changes", feedback="Why?").ok
    assert "Form, IBAN, Default DE01 XX99" in review(ask("XX99", 2))


@pytest.mark.parametrize(
    "at",
    [
        "2027-03-04T14:30:00.123456789Z",
        "0001-01-01T00:00:00Z",
        "9999-12-31T23:59:59-05:00",
        "2016-12-31T23:59:60Z",
    ],
)
def test_a_time_that_python_cannot_hold_is_shown_and_kept(bot, review, at):
    request = bot.ask(**payment({"at": {"type": "string", "format": "date-time"}}, at=at))
    review(request).approve()
    assert (bot.status(request), bot.get(request)["action"]["arguments"]) == (
        "approved",
        {"at": at},
    )


def test_a_row_can_be_added_whatever_its_defaults(bot, review):
    row = {
        "a": {},
        "b": {"type": "number", "default": ""},
        "c": {"type": "string", "format": "date-time", "default": "now"},
    }
    lines = {"type": "array", "items": {"type": "object", "properties": row}}
    page = review(bot.ask(**payment({"lines": lines}, lines=[{"a": "x"}]))).press("Add a row")
    assert 'value="now"' in page.markup


def test_correcting_an_unknown_currency_leaves_the_amount(bot, review):
    request = bot.ask(**payment({"amount": CENTS}, amount=8990, currency="EURO"))
    review(request).approve({"currency": "EUR"})
    assert bot.get(request)["action"]["arguments"] == {"amount": 8990, "currency": "EUR"}
