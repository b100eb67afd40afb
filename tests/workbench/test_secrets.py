"""A secret parameter reaches no person, and the agent still gets back exactly what it sent."""

import base64
import html
import json
import re
from urllib.parse import quote, quote_plus

import pytest
from django.apps import apps
from django.db.models import Value
from django.db.models.functions import Concat
from django.template import Context, Template
from django.test import Client

from approvals.models import Policy
from approvals.notifications import channels
from approvals.policies import trial
from cases import agents
from supervaize.db.encryption import Undecryptable
from supervaize.protocol.values import abridged
from supervaize.server import serving
from supervaize.workspaces import masking
from supervaize.workspaces.masking import Mask
from supervaize.workspaces.models import Workspace
from supervaize.workspaces.written import Written, WrittenCharField, WrittenTextField
from tests.support.clients import form_of, job_of, payment, scheduled
from tests.support.pages import LISTS, populate, url
from tests.support.tenant import ALL_METHODS, browser_of, command

SECRET = "sk_live/Zq8+w é\"&'\\Xy77"
PLAIN = "sk_Zq8wXy77abcdefgh"
DECLARED = {**ALL_METHODS, "parameters": [{"name": "TOKEN", "is_secret": True}]}


@pytest.fixture
def set_secret(tenant, bot):
    assert bot.put("/v1/agents/bot", DECLARED).ok
    agent = tenant.workspace.agents.get()
    return lambda value=PLAIN: agents.set_parameters(tenant.operator, agent, {"TOKEN": value})


def pages_at(browser, addresses):
    responses = {address: browser.get(address) for address in addresses}
    assert {address for address, got in responses.items() if got.status_code != 200} == set()
    return {address: got.content for address, got in responses.items()}


@pytest.mark.once
@pytest.mark.parametrize(
    "encode",
    [
        *(str, repr, ascii, quote, quote_plus, json.dumps, html.escape),
        lambda text: quote(text, safe=""),
        lambda text: quote(quote_plus(text)),
        lambda text: re.sub("%..", lambda found: found[0].lower(), quote(text)),
        lambda text: json.dumps(json.dumps(text)).replace("/", "\\/"),
        lambda text: repr(text.encode()),
        lambda text: text.encode().hex(),
        *(
            lambda text, user=user, encode=encode: encode(f"{user}:{text}".encode()).decode()
            for user in ("", "a", "ab")
            for encode in (base64.b64encode, base64.urlsafe_b64encode)
        ),
    ],
)
def test_the_usual_encodings_are_masked(encode):
    masked = Mask({SECRET: "TOKEN"})(f"<{encode(SECRET)}>")
    assert re.fullmatch(r"<.{0,6}\[TOKEN\].{0,6}>", masked), masked


@pytest.mark.once
def test_a_short_secret_is_masked_only_where_it_stands_alone():
    mask = Mask({"2026": "PIN", "abc": "TINY"})
    assert mask("pin=2026, %3D2026. 2026-12-01 12026 2026.50 abc") == (
        "pin=[PIN], %3D[PIN]. 2026-12-01 12026 2026.50 abc"
    )


@pytest.mark.parametrize(
    "padding",
    [70, *(pytest.param(size, marks=pytest.mark.slow) for size in (0, 30, 45, 85, 105, 150))],
)
def test_no_page_export_or_message_holds_a_piece(
    tenant, bot, manager, set_secret, mailbox, receiver, padding
):
    set_secret()
    set_secret("a newer secret")
    channels.add_channel(tenant.operator, "Chat", f"json://127.0.0.1:{receiver.port}/")
    addresses = populate(tenant, "x" * padding + PLAIN, request_id="r")
    tenant.run_due_work("notify")
    browser = browser_of(manager)
    seen = pages_at(browser, addresses + LISTS)
    for name in ("export", "decisions"):
        seen[name] = b"".join(browser.get(url(f"workspaces_auditevent_{name}")).streaming_content)
    job = f"/v1/jobs/{tenant.workspace.jobs.get().job_id}"
    case = f"{job}/cases/{tenant.workspace.cases.get().case_id}"
    for path in (job, case, f"{case}/steps", "/v1/approvals", "/v1/calls", "/v1/agents/bot"):
        seen[path] = str(manager.get(path).ok).encode()
    seen["mail"] = b"".join(letter.get_content().encode() for letter in mailbox)
    seen["chat"] = b"".join(got.body for got in receiver.received)
    assert all(seen.values())
    assert [where for where, content in seen.items() if b"sk_Z" in content] == []


def test_the_agent_gets_back_what_it_sent(tenant, bot, reviewer, set_secret, travel):
    set_secret()
    case, sent = bot.new_case(), {"url": f"https://bank.example/?key={PLAIN}"}
    steps = [{"payload": sent}, {**scheduled(seconds=1), "scheduled_params": sent}]
    assert bot.post(f"{case}/steps", steps).ok
    request = bot.ask(case, **payment(**sent))
    assert reviewer.decide(request, "approved").ok
    assert bot.redeem(request, {"name": "pay", "arguments": sent}).ok
    assert bot.post(
        f"{request}/outcome", {"attempt": "first", "status": "succeeded", "result": sent}
    ).ok
    assert bot.post(f"{job_of(case)}/respond", {"status": "in_progress", "payload": sent}).ok
    travel(seconds=2)
    back = [bot.steps(case)[0]["payload"], tenant.claim()["arguments"]]
    back += [bot.get(request)["outcome"]["result"], bot.get(job_of(case))["payload"]]
    assert back == [sent] * 4
    assert reviewer.get(request)["outcome"]["result"] == {
        "url": "https://bank.example/?key=[TOKEN]"
    }


def test_an_edit_beside_a_secret_leaves_it_whole(bot, reviewer, review, set_secret):
    set_secret()
    payee = {"name": "Ada", "auth": f"Bearer {PLAIN}"}
    form = form_of(
        {"name": "Link", "default": f"k={PLAIN}"}, {"name": "Key", "choices": [PLAIN, "b"]}
    )
    on_page, by_api = (bot.ask(form=form, **payment(payee=payee)) for _ in range(2))
    page = review(on_page).approve({"argument_0_1": "Basic [TOKEN]"})
    assert "Part of this is a hidden secret" in page
    review(on_page).approve({"argument_0_0": "Eve", "Key": "0"})
    shown = reviewer.get(by_api)["action"]["arguments"]["payee"]
    mangled = {"payee": {**shown, "auth": "Basic [TOKEN]"}}
    assert reviewer.decide(by_api, "approved", arguments=mangled).faulty_fields == [
        "arguments.payee"
    ]
    edit = {"arguments": {"payee": {**shown, "name": "Eve"}}, "fields": {"Key": "[TOKEN]"}}
    assert reviewer.decide(by_api, "approved", **edit).ok
    for request in map(bot.get, (on_page, by_api)):
        assert request["action"]["arguments"] == {"payee": {**payee, "name": "Eve"}}
        assert request["fields"] == {"Link": f"k={PLAIN}", "Key": PLAIN}


def test_a_parameter_that_becomes_secret_is_masked_from_then_on(tenant, bot, reviewer):
    assert bot.put("/v1/agents/bot", {"parameters": [{"name": "TOKEN"}]}).ok
    agents.set_parameters(tenant.operator, tenant.workspace.agents.get(), {"TOKEN": PLAIN})
    job = bot.new_job(name=PLAIN)
    assert reviewer.get(job)["name"] == PLAIN
    assert bot.put("/v1/agents/bot", DECLARED).ok
    assert reviewer.get(job)["name"] == "[TOKEN]"


@pytest.mark.parametrize("other", ["sk_another_secret", PLAIN.encode().hex()])
def test_a_row_never_gets_another_rows_secret(bot, reviewer, set_secret, other):
    set_secret()
    set_secret("sk_another_secret")
    rows = [{"name": "A", "key": PLAIN}, {"name": "B", "key": other}]
    request = bot.ask(payload={PLAIN: 9000, other: 1}, **payment(rows=rows))
    shown = reviewer.get(request)
    assert list(shown["payload"].values()) == [9000, 1]
    second = shown["action"]["arguments"]["rows"][1]
    renamed = {"rows": [{**second, "name": "C"}]}
    assert reviewer.decide(request, "approved", arguments=renamed).status == 400
    assert reviewer.decide(request, "approved", arguments={"rows": [second]}).ok
    assert bot.get(request)["action"]["arguments"] == {"rows": rows[1:]}


def test_a_rule_that_is_read_and_put_back_keeps_its_secret(tenant, bot, manager, set_secret):
    set_secret()
    condition = {"argument": "account", "operator": "eq", "value": PLAIN}
    tenant.policy("p", effect="review", conditions=[condition])
    assert manager.put("/v1/policies/p", manager.get("/v1/policies/p")["rule"])["revision"] == 1
    assert manager.put("/v1/policies/q", manager.get("/v1/policies/p")["rule"]).status == 400
    path, rule = "/v1/agents/bot/recurrences/r", {"cron": "0 6 * * *", "time_zone": "UTC"}
    assert bot.put(path, {**rule, "fields": {"url": f"?k={PLAIN}"}}).ok
    assert manager.put(
        path, {**rule, "cron": "0 7 * * *", "fields": manager.get(path)["fields"]}
    ).ok
    assert bot.get(path)["fields"] == {"url": f"?k={PLAIN}"}


def test_a_long_number_is_masked_and_an_amount_is_not(tenant, bot, reviewer, review, set_secret):
    set_secret("48151623")
    set_secret("5000")
    request = bot.ask(payload={"pin": 48151623}, **payment(editable=[], pin="48151623", sum="5000"))
    assert "48151623" not in review(request).markup + str(reviewer.get(request).ok)
    (event,) = tenant.events("request.asked")
    assert event.details["action"]["arguments"] == {"pin": "[TOKEN]", "sum": "5000"}


def test_other_protocols_routes_mask_for_a_member_only(tenant, bot, set_secret):
    set_secret()
    job = bot.new_job()
    assert bot.post(f"{job}/respond", {"status": "failed", "error_message": f"401: {PLAIN}"}).ok
    execution = job.replace("/v1/jobs", "/api/v1/executions")
    shown = str(tenant.member("vi", "viewer").get(execution).ok)
    assert ("401: [TOKEN]" in shown, PLAIN in shown) == (True, False)
    assert PLAIN in str(bot.get(execution).ok)


def test_an_error_is_masked(bot, reviewer, set_secret):
    set_secret()
    request = bot.ask(**payment({"key": {"enum": [PLAIN, "b"]}}, key="b"))
    refusal = str(reviewer.decide(request, "approved", arguments={"key": "c"}).body)
    assert ("[TOKEN]" in refusal, PLAIN in refusal) == (True, False)


def test_a_start_masks_what_an_upgrade_could_not_read(tenant, set_secret):
    set_secret()
    Workspace.objects.update(encrypted_secrets="")
    serving.prepare()
    assert Workspace.objects.get().mask(PLAIN) == "[TOKEN]"


def test_the_wrong_secret_key_shows_nothing_unmasked(tenant, bot, reviewer, set_secret, settings):
    set_secret()
    asked = bot.get(bot.ask(title=f"Pay with {PLAIN}")).ok
    settings.SECRET_KEY = "another key"
    masking.mask_of.cache_clear()
    shown = browser_of(reviewer).get(asked["review_url"], follow=True)
    assert (shown.status_code, PLAIN in shown.text) == (503, False)
    assert "SUPERVAIZE_OLD_SECRET_KEYS" in shown.text
    for refused in (reviewer.get("/v1/approvals"), bot.try_to_ask(title=PLAIN)):
        assert refused.refusal == (503, "undecryptable")
    with pytest.raises(Undecryptable):
        serving.prepare()
    command("agent", "forget-parameters", tenant.workspace.slug)
    serving.prepare()
    assert len(reviewer.get("/v1/approvals")["results"]) == 1
    assert tenant.workspace.audit_events.filter(event="agent.parameters_forgotten").exists()


def test_a_secret_in_place_of_a_currency(bot, reviewer, set_secret):
    set_secret(PLAIN * 2)
    money = {"amount": {"x-money": {"currency_from": "currency"}}}
    asked = bot.get(bot.ask(**payment(money, amount="5", currency=PLAIN * 2))).ok
    for shown in pages_at(browser_of(reviewer), ["/admin/", asked["review_url"]]).values():
        assert PLAIN[:8].encode() not in shown


def test_a_link_that_holds_a_secret_is_only_text(bot, review, set_secret):
    set_secret()
    link = f"https://erp.example/?token={PLAIN}"
    page = review(bot.ask(approval_request_url=link, description=f"[There]({link}) <{link}>"))
    assert ("?token=[TOKEN]" in page, PLAIN in page.markup) == (True, False)


def test_no_page_shows_a_secret_from_any_registered_column(tenant, manager, set_secret):
    set_secret()
    addresses = populate(tenant, "Text", request_id="r")
    for model in apps.get_models():
        for field in model._meta.concrete_fields:
            # Ids and policies' names are part of addresses, and the trail cannot be changed.
            is_text = isinstance(field, WrittenTextField | WrittenCharField)
            if (
                is_text
                and not field.name.endswith(("_id", "_key"))
                and not re.match("Polic|Audit", model.__name__)
            ):
                longer = Concat(field.name, Value(f" {PLAIN}"), output_field=field)
                model.objects.exclude(**{field.name: ""}).update(**{field.name: longer})
    seen = pages_at(browser_of(manager), addresses + LISTS)
    assert sum(b"[TOKEN]" in content for content in seen.values()) > 20
    assert [where for where, content in seen.items() if b"sk_Z" in content] == []


@pytest.mark.once
def test_written_text_needs_no_filter_and_fails_with_no_mask():
    template, context = Template("{{ text }}"), Context({"text": Written(f"<{PLAIN}>")})
    with masking.applied(Mask({PLAIN: "TOKEN"})):
        assert template.render(context) == "&lt;[TOKEN]&gt;"
    with pytest.raises(LookupError):
        template.render(context)


def test_a_text_is_masked_before_it_is_cut(tenant, bot, reviewer, set_secret):
    set_secret(token := "sk_Z" + "x" * 501)
    case = bot.new_case(job := bot.new_job(job_instructions={"stop_on_error": True}))
    assert bot.post(f"{case}/steps", {"error": f"Refused: {token}"}).ok
    request = bot.ask(title="y" * 900 + token)
    refused = reviewer.decide(
        bot.ask(**payment({"key": {"enum": ["b", token]}}, key="b")),
        "approved",
        arguments={"key": "c"},
    )
    assert reviewer.get(job)["stop_reason"] == "stop_on_error: Refused: [TOKEN]"
    seen = [reviewer.get(path).body for path in ("/v1/jobs", request, "/v1/audit")]
    assert "sk_Z" not in str([*seen, refused.body, command("approvals", "list")])


@pytest.mark.parametrize(
    "address", ["/admin/?q=", "/admin/approvals/approvalrequest/?q=", "/admin/cases/job/?q="]
)
def test_a_search_cannot_read_a_secret(bot, reviewer, set_secret, address):
    set_secret()
    bot.ask(title=f"Péage with {PLAIN}", **payment(key=PLAIN))
    browser = browser_of(reviewer)

    def finds(query):
        return b"with [TOKEN]" in browser.get(address + quote(query)).content

    assert [finds(query) for query in ("with", "PÉAGE with")] == [True, True]
    assert not any(map(finds, ("sk_Z", "Xy7", PLAIN, "with q8w")))


def test_a_secret_inside_another_parameter(tenant, bot, open_page):
    declared = {"parameters": [*DECLARED["parameters"], {"name": "URL"}, {"name": "NOTE"}]}
    assert bot.put("/v1/agents/bot", declared).ok
    agent, link = tenant.workspace.agents.get(), f"https://bank.example/?key={PLAIN}"
    agents.set_parameters(tenant.operator, agent, {"TOKEN": PLAIN, "URL": link})
    page = open_page("cases_agent_change", agent.pk)
    assert ("?key=[TOKEN]" in page.markup, PLAIN in page.markup) == (True, False)
    page = page.fill({"NOTE": "Hello"}).press("Save")
    assert "hidden secret" in page.fill({"URL": "https://other.example/[TOKEN]"}).press("Save")
    agent.refresh_from_db()
    assert agents.parameter_values(agent) == {"TOKEN": PLAIN, "URL": link, "NOTE": "Hello"}


def test_a_policys_form_hides_a_secret_and_keeps_it(tenant, set_secret, open_page):
    set_secret()
    condition = {"argument": "account", "operator": "eq", "value": PLAIN}
    tenant.policy("p", effect="review", conditions=[condition])
    page = open_page("approvals_policy_change", tenant.workspace.policies.get().pk)
    assert PLAIN not in page.markup
    page.fill({"enabled": []}).press("Save")
    stored = tenant.workspace.policies.get().definition
    assert (stored["enabled"], stored["conditions"]) == (False, [condition])


def test_a_secret_never_rewrites_our_own_facts(tenant, bot, reviewer, set_secret):
    name = reviewer.membership.user.username
    for secret in ("approved", "decision", "completed", name):
        set_secret(secret)
    request = bot.ask(title="Is it approved?")
    decided = reviewer.decide(request, "approved")
    (vote,) = decided["votes"]
    assert decided["title"] == "Is it [TOKEN]?"
    assert (decided["status"], vote["decision"]) == ("approved", "approved")
    assert (decided["decided_by"], vote["username"]) == ([name], name)
    case = reviewer.get(f"/v1/jobs/{decided['job_id']}/cases/{decided['case_id']}")
    assert (case["status"], case["case_result"]) == ("completed", {"decision": "approved"})
    (event,) = tenant.events("request.approved")
    assert "[TOKEN" not in str(event.details)
    for name, row in (("workspaces_auditevent", event), ("cases_job", tenant.workspace.jobs.get())):
        page = browser_of(reviewer).get(url(f"{name}_change", row.pk)).content.decode()
        assert re.findall(r"request\.\[TOKEN|>\s*\[TOKEN\]\s*<", page) == []


@pytest.mark.once
@pytest.mark.parametrize("encode", [str, repr, json.dumps])
@pytest.mark.parametrize(
    "secret", ["correct horse battery staple", "-----KEY-----\nAAAA\nBBBB\nCC"]
)
def test_a_secret_of_several_words_is_masked_wherever_it_was_cut(secret, encode):
    mask, text = Mask({secret: "TOKEN"}), f"Refused: {encode(secret)} twice"
    for length in range(len(text)):
        for left in (abridged(text, length), abridged(text[::-1], length)[::-1]):
            assert re.findall("corr|hors|batt|stap|KEY|AAAA|BBBB", mask(left)) == [], left


def test_a_search_cannot_read_a_short_secret_in_json(bot, reviewer, set_secret):
    set_secret("hunter2")
    bot.ask(title="Needle", **payment(note="Password:\nhunter2"))
    pages = (browser_of(reviewer).get(f"/admin/?q={word}") for word in ("passw", "hun"))
    assert [b"Needle" in page.content for page in pages] == [True, False]


def test_a_refusal_outside_the_pages_needs_no_mask(db):
    browser = Client(enforce_csrf_checks=True)
    assert [browser.post(path).status_code for path in ("/", "/healthz")] == [403, 200]


KEY = "sk_Zq8wXy77abcdefgh"


@pytest.mark.parametrize(
    "value",
    [
        f"Bearer {KEY}",
        f"postgres://service_account:{KEY}@db/payments",
        json.dumps({"type": "service_account", "private_key": f"BEGIN\n{KEY}\nEND"}),
        f"-----BEGIN KEY-----\n{KEY}\n{KEY[::-1]}\n-----END KEY-----",
    ],
)
def test_a_credential_inside_a_secret_is_masked_alone_too(bot, reviewer, set_secret, value):
    set_secret(value)
    job = bot.new_job(name=f"The service_account key {KEY} was refused")
    assert reviewer.get(job)["name"] == "The service_account key [TOKEN 2] was refused"


def test_trying_a_policy_spells_no_secret_out(tenant, bot, set_secret):
    set_secret(KEY)
    bot.ask(action={"name": "pay", "arguments": {"token": KEY, "to": "Ada"}})

    def matches(argument, start):
        begins = {"argument": argument, "operator": "starts_with", "value": start}
        tenant.policy("Probe", effect="review", action="pay", conditions=[begins])
        return len(trial.try_on_recent(Policy.objects.get())[1])

    assert [matches("token", "sk_Z"), matches("token", "sk_Y"), matches("to", "A")] == [0, 0, 1]
