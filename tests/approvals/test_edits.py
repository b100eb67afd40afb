import pytest

from tests.support.clients import form_of, refund


@pytest.mark.parametrize(
    ("typed", "approved"),
    [
        ("00123456", "00123456"),
        ("012345678", "012345678"),
        ("+33612345678", "+33612345678"),
        (" 01.10 ", "01.10"),
        ("12345678.00", "12345678.00"),
    ],
)
@pytest.mark.parametrize("on_page", [False, True])
def test_digits_keep_their_zeros_and_their_plus(bot, reviewer, review, typed, approved, on_page):
    request = bot.ask(action=refund(account="12345678"), editable=["account"])
    if on_page:
        review(request).approve({"account": typed})
    else:
        reviewer.decide(request, "approved", arguments={"account": typed})
    assert bot.redeem(request, refund(account=approved))["first"]


@pytest.mark.parametrize("proposed", ["12345678", "1.10"])
@pytest.mark.parametrize("typed", ["1,5", "+33 612 345 678", "1e3", "\uff15"])
def test_text_that_only_looks_like_a_number_is_never_respelt(bot, reviewer, proposed, typed):
    request = bot.ask(action=refund(version=proposed), editable=["version"])
    refused = reviewer.decide(request, "approved", arguments={"version": typed})
    assert (refused.status, "exactly as typed" in str(refused)) == (400, True)
    assert bot.get(request)["action"] == refund(version=proposed)


@pytest.mark.parametrize(
    ("kind", "proposed", "typed", "approved"),
    [
        ("DateField", "2027-01-01", "25/12/2027", "2027-12-25"),
        ("TimeField", "09:00:00", "2:30 pm", "14:30:00"),
    ],
)
def test_a_form_field_spells_its_argument(bot, reviewer, kind, proposed, typed, approved):
    form = form_of({"name": "on", "field_type": kind})
    request = bot.ask(action=refund(on=proposed), editable=["on"], form=form)
    decided = reviewer.decide(request, "approved", arguments={"on": typed})
    assert decided["action"]["arguments"]["on"] == decided["fields"]["on"] == approved


def test_a_form_fields_choices_serve_its_argument_on_the_page(bot, review):
    form = form_of({"name": "to", "choices": [["card", "The\u202e card"], "credit"]})
    request = bot.ask(action=refund(to="card"), editable=["to"], form=form)
    page = review(request)
    assert 'type="radio" name="argument_0" value="credit"' in page.markup
    assert "The⟦U+202E⟧ card" in page
    page.approve({"argument_0": "credit"})
    assert bot.get(request)["action"] == refund(to="credit")


@pytest.mark.parametrize("typed", ["12e45", "1e99999999999999999999"])
def test_digits_take_no_exponent(bot, reviewer, typed):
    request = bot.ask(action=refund("100"), editable=["amount"])
    refused = reviewer.decide(request, "approved", arguments={"amount": typed})
    assert refused.faulty_fields == ["arguments.amount"]
