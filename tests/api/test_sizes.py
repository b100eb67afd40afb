"""Large or odd content costs no more than it must."""

import pytest

from supervaize.operations.models import Receipt
from supervaize.protocol import limits
from tests.support.clients import form_of, payment


def test_a_page_of_large_records_ends_early_with_its_cursor(bot, monkeypatch):
    monkeypatch.setattr(limits, "PAGE_BYTES", 100_000)
    case = bot.new_case()
    assert bot.post(f"{case}/steps", [{"message": "x" * 3000}] * 70).ok
    address, pages = f"{case}/steps?limit=1000", []
    while address:
        page = bot.get(address)
        pages.append([step["index"] for step in page["results"]])
        address = page["next"]
    assert ([len(page) < 34 for page in pages], sum(pages, [])) == ([True] * 3, [*range(1, 71)])  # noqa: RUF017


def test_the_next_page_is_under_the_name_that_the_client_used(live):
    bot = live.bot
    bot.new_job(), bot.new_job()
    page = bot.request("GET", "/v1/jobs?limit=1", headers={"Host": "supervaize.internal:8000"})
    assert page["next"].startswith("http://supervaize.internal:8000/v1/jobs?")


@pytest.mark.parametrize("count", [None, 50])
def test_a_receipt_does_not_copy_its_steps(bot, count):
    step = {"name": "Read", "payload": {"text": "".join(f"{n**7:x}" for n in range(400))}}
    path, key = f"{bot.new_case()}/steps", {"Idempotency-Key": "k"}
    first, again = (
        bot.post(path, [step] * count if count else step, headers=key) for _ in range(2)
    )
    assert (first.status, again.status, again.body) == (201, 200, first.body)
    assert len(Receipt.objects.get().packed) < 500 + 20 * (count or 0)


def test_a_reference_that_is_used_often_is_not_copied(bot, review):
    description = f"{'[a] ' * 3000}\n\n[a]: https://example.com/{'x' * 12_000}"
    assert len(review(bot.ask(description=description)).markup) < 100_000


def test_a_deep_payload_makes_a_page_no_larger_than_it_needs(bot, review):
    payload = [[0] * 20] * 20
    for _ in range(58):
        payload = {"a": payload}
    assert len(review(bot.ask(payload=payload)).markup) < 100_000


@pytest.mark.parametrize("number", [b"1e101", b"-1e101", b"1e-101", b"1e400", b"1e999999999"])
def test_an_extreme_number_is_taken_or_refused(tenant, bot, manager, review, open_page, number):
    def send(api, path, body):
        reply = api.post(path, body.replace(b"N", number))
        assert reply.status in (200, 201, 400), (body, reply.body)
        return reply

    tenant.policy(
        "p", effect="review", conditions=[{"argument": "a", "operator": "gt", "value": 1}]
    )
    case = bot.new_case()
    send(bot, f"{case}/steps", b'{"cost":N}')
    send(bot, f"{case}/steps", b'{"payload":{"a":N}}')
    send(bot, f"{case}/close", b'{"case_result":{},"final_cost":N}')
    for limit in (b"max_cost", b"max_duration", b"max_cases"):
        send(bot, "/v1/jobs", b'{"job_instructions":{"%s":N}}' % limit)
    action = b'"action":{"name":"pay","arguments":{"a":N}},"editable":["a"]'
    money = b'"arguments_schema":{"properties":{"a":{"x-money":{"currency":"EUR"}}}}'
    field = b'"form":{"answer":{"fields":[{"name":"a","type":"decimal","%s":N}]}}'
    others = [b'"%s":N' % key for key in (b"expires_in_hours", b"quorum", b"round")]
    for keys in (action, action + b"," + money, field % b"default", field % b"max_value", *others):
        if (asked := send(bot, "/v1/approvals", b"{%s}" % keys)).status == 201:
            request = f"/v1/approvals/{asked['approval_request_id']}"
            assert review(request).response.status_code == 200
    for kind in ("int", "float", "decimal"):
        request = bot.ask(form=form_of({"name": "a", "type": kind}))
        send(manager, f"{request}/decision", b'{"fields":{"a":N}}')
    request = bot.ask(**payment(a=1))
    send(manager, f"{request}/decision", b'{"decision":"approved","arguments":{"a":N}}')
    for name in ("index", "overview", "cases_job_changelist"):
        assert open_page(name).response.status_code == 200
