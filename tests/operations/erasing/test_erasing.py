"""Erasing takes all that was written of a customer, and nothing of anybody else's."""

import csv
import io
import zlib

import pytest
from django.apps import apps

from approvals import erased_ids
from approvals.models import BudgetAccount
from cases.models import Step
from supervaize.operations.erasing import erasures, finding, removing
from supervaize.operations.erasing.texts import Texts
from supervaize.operations.models import Receipt
from supervaize.protocol import exact_json
from tests.support.clients import APPROVED, form_step, refund
from tests.support.customers import end, paid, payment_for, write_everywhere
from tests.support.pages import Page
from tests.support.tenant import Tenant, browser_of, command

ANN, BEN = "ann@x.example", "joann@x.example"


def traces(text):
    """The models that hold a text, other than as the end of a longer word."""
    found = {
        model.__name__
        for model in apps.get_models(include_auto_created=True)
        if text in str(list(model._base_manager.values_list())).replace(BEN, "")
    }
    packed = filter(None, Receipt.objects.values_list("packed", flat=True))
    unpacked = b"".join(map(zlib.decompress, packed)).decode().replace(BEN, "")
    return found | ({"Receipt"} if text in unpacked else set())


def erase(*how):
    return command("erase", "acme", *how, "--reason", "Ticket 7")


def decisions():
    return list(csv.DictReader(io.StringIO(command("audit", "export", "acme", "--csv")[1:])))


@pytest.mark.parametrize("how", ["text", "age", "text, after pruning", "age, after pruning"])
def test_no_table_holds_a_trace(tenant, bot, mailbox, travel, how):
    request_id = write_everywhere(tenant, ANN)
    tenant.run_due_work("notify")
    assert {"AuditEvent", "File", "Job", "Receipt", "StepVersion", "Vote", "Work"} <= traces(ANN)
    if "pruning" in how:
        command("prune", "--older-than", 0)
    travel(days=2)
    write_everywhere(tenant, BEN)
    others = bot.get(f"/v1/approvals/refund-{BEN}").ok
    which = ("--matching", ANN.upper()) if "text" in how else ("--older-than", 1)
    assert (erase(*which, "--dry-run").count("Would erase"), bool(traces(ANN))) == (3, True)
    assert "Left alone" not in erase(*which)
    assert traces(ANN) == set()
    assert bot.get(f"/v1/approvals/refund-{BEN}").ok == others
    assert tenant.workspace.files.count() == 2
    assert bot.try_to_ask(approval_request_id=request_id).refusal == (409, "already_redeemed")
    assert "Erased 0 request(s), 0 case(s), 0 job(s), 0 file(s), 0 event(s)" in erase(*which)
    said = tenant.events("erasure.made")[0]
    assert (said.actor, said.details["reason"], said.details["requests"]) == (
        "operator",
        "Ticket 7",
        2,
    )


@pytest.mark.parametrize(
    ("sought", "stored", "is_found"),
    [
        ("ann@x.com", "Mail ANN@X.COM.", True),
        ("ann@x.com", "joann@x.com ann@x.company", False),
        ("ann@x.com", "https://shop/?to=ann%40x.com&b", True),
        ("ann@x.com", '{"note": "Hi,\\nann@x.com"}', True),
        ("José Müller", "JOSE\u0301  MU\u0308LLER\n", True),
        ("José", '"Jos\\u00e9"', True),
        ("José Ruiz", "b'Jos\\xc3\\xa9 Ruiz'", True),
        ("José Ruiz", "'Jos\\xe9 Ruiz'", True),
        ("ann@x.com", "?next=%2F%3Fto%3Dann%2540x.com", True),
        ("O'Neil", "Siobhán O\N{RIGHT SINGLE QUOTATION MARK}Neil", True),
        ("DE89 3704 0044 0532 0130 00", "DE89370400440532013000", True),
        ("DE89370400440532013000", "To de89 3704 0044 0532 0130 00.", True),
        ("+12025550100", "+1 (202) 555-0100", True),
        ("(202) 555-0100", "2025550100", True),
        ("202 555 0100", "202 555 01009", False),
        ("2026123120", "2026-12-31 20:56:14", False),
        ("1042-100017", "cus-10421-00017", False),
        ("3f2a" * 8, "cus_" + "3f2a" * 8, True),
        ("Jose", "José", False),
        ("strasse 1", "Straße\N{NO-BREAK SPACE}1", True),
        ("O'Neil", "O&#x27;Neil", True),
        ("12025550123", "call_+12025550123", True),
        ("1042", 1042, True),
        ("1042", 10421, False),
        ("ann", "\uff41\u200b\uff4e\uff4e", True),
        ("田中", "田中様へ", True),
    ],
)
@pytest.mark.once
def test_a_text_is_found_in_any_spelling_at_word_boundaries(sought, stored, is_found):
    assert Texts([sought]).are_in({"key": [stored]}) == is_found


def test_others_in_the_same_job_or_case_stay(tenant, bot, manager):
    job = bot.new_job(requested_by=f"{ANN}, {BEN}")
    shared, own = bot.new_case(job), bot.new_case(job, name=ANN)
    assert bot.post(f"{shared}/steps", {"name": "Loaded the list"}).ok
    file = bot.post("/v1/files?name=terms.txt", b"Terms")["file_id"]
    gone = [paid(tenant, ANN, shared, attachments=[file]), paid(tenant, "her account", own)]
    stays = paid(tenant, BEN, shared, attachments=[file])
    end(tenant, job)
    assert "and stay.\nErased 2 request(s), 1 case(s), 1 job(s), 0 file(s)" in erase(
        "--matching", ANN
    )
    assert [bot.get(one).status for one in (*gone, own, stays, shared)] == [404, 404, 404, 200, 200]
    assert (
        len(bot.steps(shared)),
        bot.get(job)["requested_by"] or "",
        traces(ANN),
        traces("her account"),
    ) == (
        4,
        "",
        set(),
        set(),
    )
    for row in (tenant.workspace.jobs.get(), tenant.workspace.cases.get()):
        assert (
            browser_of(manager)
            .get(f"/admin/cases/{row._meta.model_name}/{row.pk}/change/")
            .status_code
            == 200
        )


@pytest.mark.parametrize(
    ("removal", "code"),
    [
        (("erase", "acme", "--request", "no", "--reason", "Asked"), "erased"),
        (("prune", "--older-than", 0), "already_redeemed"),
    ],
)
def test_a_batch_cannot_ask_under_an_id_that_stays_taken(bot, manager, removal, code):
    asked = bot.ask(approval_request_id="no", action=refund())
    assert manager.decide(asked, "rejected" if code == "erased" else "approved").ok
    if code == "already_redeemed":
        assert bot.redeem(asked, refund()).ok
        assert bot.post(f"{asked}/outcome", {"attempt": "first", "status": "succeeded"}).ok
    command(*removal)
    batch = [form_step(APPROVED, approval_request_id=one) for one in ("new", "no")]
    assert bot.post(f"{bot.new_case()}/steps", batch).refusal == (409, code)


def test_an_erased_id_stays_taken_under_a_new_secret_key(tenant, bot, manager, settings):
    assert manager.decide(bot.ask(approval_request_id="no", title=ANN), "rejected").ok
    assert "Erased 1 request(s), 1 case(s), 1 job(s)" in erase("--request", "no")
    assert traces(ANN) == set()
    settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = "n" * 50, [settings.SECRET_KEY]
    command("reencrypt")
    settings.SECRET_KEY_FALLBACKS = []
    tenant.policy("Any", effect="review", action="other")
    for round in (1, 2):
        assert bot.try_to_ask(approval_request_id="no", round=round).refusal == (409, "erased")
    assert "Erased 0" in erase("--request", "no")
    assert Tenant("other").bot.try_to_ask(approval_request_id="no").ok
    settings.SECRET_KEY = "the key is lost" * 4
    assert "can be asked under again" in command("agent", "forget-parameters", "acme")
    assert bot.try_to_ask(approval_request_id="no").ok


def test_open_and_recent_work_is_listed_and_left_alone(tenant, bot, manager, travel):
    def erased(**more):
        answer = manager.post("/v1/erasures", {"matching": [ANN], "reason": "Asked", **more}).ok
        return answer["requests"], {one["id"]: one["reason"][:8] for one in answer["open"]}

    paid(tenant, ANN, approval_request_id="old")
    unknown = bot.ask(approval_request_id="unknown", **payment_for(ANN))
    assert manager.decide(unknown, "approved").ok
    assert bot.redeem(unknown, payment_for(ANN)["action"]).ok
    paid(tenant, ANN, bot.new_case(), approval_request_id="in an open job")
    travel(days=31)
    paid(tenant, ANN, approval_request_id="recent")
    bot.ask(approval_request_id="pending", title=ANN)
    tenant.policy(
        "Blocked",
        effect="reject",
        action="x",
        conditions=[{"argument": "to", "operator": "eq", "value": ANN}],
    )
    left = dict.fromkeys(("unknown", "in an open job", "pending"), "It is in")
    left |= {"recent": "It ended", "Blocked": "It is in"}
    assert erased(dry_run=True) == erased() == (1, left)
    assert [bot.get(f"/v1/approvals/{one}").status for one in ("old", "recent", "unknown")] == [
        404,
        200,
        200,
    ]
    assert not any(one.is_erased for one in tenant.events() if one.subject in left)
    assert "Erased 1 request(s)" in erase("--matching", ANN)


def test_bad_orders_are_refused(tenant, bot, manager, reviewer):
    order = {"matching": [ANN], "reason": "Asked"}
    assert {key.post("/v1/erasures", order).status for key in (bot, reviewer)} == {403}
    for change, field in [
        ({"reason": f"Asked by {ANN}"}, "reason"),
        ({"reason": " "}, "reason"),
        ({"matching": [" "]}, "matching"),
        ({"matching": None, "requests": ["mistyped"]}, "requests"),
        ({"older_than_days": 1}, "body"),
        ({"matching": None}, "body"),
    ]:
        assert manager.post("/v1/erasures", order | change).faulty_fields == [field]
    assert tenant.events("erasure") == []


def test_another_workspace_keeps_its_own(tenant):
    other = Tenant("other")
    request = paid(other, ANN, approval_request_id="same")
    paid(tenant, ANN, approval_request_id="same")
    erase("--matching", ANN)
    assert other.bot.get(request)["action"]["arguments"]["to"] == ANN
    assert not any(one.is_erased for one in other.events())


@pytest.mark.parametrize(
    "part", ["_remove_requests", "_remove_cases", "_remove_jobs", "_remove_file"]
)
def test_the_next_erasure_finishes_one_that_was_cut_short(tenant, monkeypatch, part):
    write_everywhere(tenant, ANN)
    with monkeypatch.context() as patched:
        patched.setattr(removing, part, lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            erase("--matching", ANN)
    erase("--matching", "nobody")
    assert traces(ANN) == set()


def test_a_failed_call_cannot_be_retried_over_what_was_erased(tenant, puller, manager):
    job = "/v1/jobs/" + manager.post("/v1/agents/bot/jobs", {})["job_id"]
    call = tenant.claim()
    puller.new_case(job, name=ANN), puller.new_case(job)
    assert tenant.finish(call, error="Broke").ok
    erase("--matching", ANN)
    assert manager.post(f"/v1/calls/{call['call_id']}/retry").status == 404
    assert manager.status(job) == "failed"


def test_an_undelivered_answer_keeps_its_job_until_it_is_dismissed(tenant, puller, manager):
    job = puller.new_job()
    puller.new_case(job, name=ANN)
    asked = puller.post(f"{puller.new_case(job)}/steps", form_step(APPROVED))["approval_request_id"]
    assert manager.decide(f"/v1/approvals/{asked}", "approved").ok
    assert tenant.finish(call := tenant.claim(), error="Broke").ok
    assert "an undelivered answer" in erase("--matching", ANN)
    assert manager.post(f"/v1/calls/{call['call_id']}/dismiss", {"note": "Done by hand"}).ok
    erase("--matching", ANN)
    assert (traces(ANN), manager.get(f"/v1/calls/{call['call_id']}").status) == (set(), 200)


def test_an_idempotency_key_stays_taken(tenant, bot, manager):
    def ask():
        return bot.post("/v1/approvals", payment_for(ANN), headers={"Idempotency-Key": "once"})

    assert manager.decide(f"/v1/approvals/{ask()['approval_request_id']}", "rejected").ok
    erase("--matching", ANN)
    assert ask().refusal == (409, "erased")


def test_a_plan_that_is_finished_late_spares_what_came_since(tenant, bot, manager, monkeypatch):
    assert manager.decide(bot.ask(approval_request_id="r", title=ANN), "rejected").ok
    with monkeypatch.context() as patched:
        patched.setattr(removing, "_remove_requests", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            erase("--matching", ANN)
    again = bot.ask(approval_request_id="r", round=2)
    assert manager.decide(again, "approved", revision=2).ok
    assert manager.post("/v1/erasures", {"matching": ["nobody"], "reason": "Asked"}).ok
    assert bot.status(again) == "approved"


def test_an_id_that_was_used_again_takes_only_its_own_customer(tenant, bot, manager):
    assert manager.decide(bot.ask(approval_request_id="r", title=ANN), "rejected").ok
    command("prune", "--older-than", 0)
    later = paid(tenant, BEN, approval_request_id="r")
    assert "Erased 1 request(s), 0 case(s)" in erase("--matching", ANN)
    assert (traces(ANN), bot.status(later)) == (set(), "approved")
    assert [one.is_erased for one in tenant.events("request.asked")] == [True, False]


def test_our_own_words_are_nobodys_name(tenant):
    write_everywhere(tenant, ANN)
    said = erase("--matching", "Case", "Key", "Kind", "Round", "Req", "Type", "--dry-run")
    assert "Would erase 0 request(s), 0 case(s), 0 job(s)" in said


def test_a_job_that_is_named_after_the_customer_goes_whole(tenant, bot):
    job = bot.new_job(job_id="call_+12025550123")
    for _ in range(2):
        assert bot.post(f"{bot.new_case(job)}/steps", {"message": "I live at High St"}).ok
    end(tenant, job)
    erase("--matching", "+12025550123")
    assert traces("High St") == traces("12025550123") == set()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16"])
def test_a_file_is_read_however_it_was_saved(tenant, bot, encoding):
    assert bot.post("/v1/files?name=list.csv", "name\r\nJosé Müller\r\n".encode(encoding)).ok
    assert "1 file(s), 1 event(s)" in erase("--matching", "josé müller")


def test_an_event_is_as_old_as_what_it_is_about(tenant, bot, manager, travel):
    end(tenant, bot.new_job(job_id=f"call_{ANN}"))
    file = bot.post("/v1/files?name=open.txt", b"Open")["file_id"]
    bot.ask(attachments=[file], expires_in_hours=24 * 500)
    travel(days=400)
    command("prune", "--older-than", 365)
    assert manager.post("/v1/erasures", {"older_than_days": 365, "reason": "Old"}).ok
    assert (traces(ANN), tenant.events("file.uploaded")[0].is_erased) == (set(), False)


def test_budgets_keep_their_counts(tenant, bot, settings):
    tenant.policy("One", effect="approve", budget={"limit": 1, "hours": 24, "per": "to"})
    request = bot.ask(**payment_for(ANN))
    assert (bot.status(request), bot.post(f"{request}/cancel").status) == ("approved", 200)
    guess = BudgetAccount.objects.get().holder
    assert "Erased 1" in erase("--matching", ANN)
    assert traces(guess) == set()
    asked = [bot.try_to_ask(**payment_for(one))["status"] for one in (ANN, BEN, BEN)]
    assert asked == ["pending", "approved", "pending"]
    assert traces(exact_json.fingerprint(BEN)) == set()
    assert guess == exact_json.fingerprint(ANN)
    settings.SECRET_KEY = "the key is lost" * 4
    assert "budgets start again" in command("agent", "forget-parameters", "acme")
    assert not BudgetAccount.objects.exists()


def test_a_budget_holds_while_an_erasure_is_under_way(tenant, bot):
    tenant.policy("One", effect="approve", budget={"limit": 1, "hours": 24, "per": "to"})
    assert bot.try_to_ask(**payment_for(ANN))["status"] == "approved"
    erased_ids.hasher(tenant.workspace)
    assert bot.try_to_ask(**payment_for(ANN))["status"] == "pending"


@pytest.mark.parametrize(
    "test", [{"operator": "in", "values": [ANN]}, {"operator": "eq", "value": ANN}]
)
def test_a_customer_whom_a_policy_names_is_not_copied_to_other_requests(tenant, bot, test):
    tenant.policy("Known", effect="approve", conditions=[{"argument": "to", **test}])
    (note,) = bot.try_to_ask(**payment_for(BEN))["policy_notes"]
    assert note["reason"] == "its condition on to does not hold"
    assert ANN not in str(tenant.events("request.asked")[0].details).replace(BEN, "")


@pytest.mark.parametrize(("removal", "id_stays"), [("pruned", True), ("erased", False)])
def test_a_payment_stays_in_the_csv(tenant, removal, id_stays):
    tenant.policy("Refunds", effect="review", action="refund")
    paid(tenant, ANN, approval_request_id="r")
    (before,) = decisions()
    command("prune", "--older-than", 0) if removal == "pruned" else erase("--matching", ANN)
    (after,) = decisions()
    kept = {"amount": "50.00", "currency": "EUR", "decided_by": "manager", "status": "approved"}
    kept |= {"policy_revisions": "Refunds, revision 1", "via": "api", "carried_out_by": "agent"}
    kept |= {
        key: before[key] for key in ("decided_at", "created_at", "audit_subject", "redemption")
    }
    assert {key: after[key] for key in kept} == {key: before[key] for key in kept} == kept
    assert (after["removed"], after["approval_request_id"] == "r") == (removal, id_stays)
    assert ('"succeeded"' in after["outcome"], ANN in str(after)) == (True, False)


def test_the_page_shows_what_will_go_before_it_goes(tenant, bot, open_page, travel):
    paid(tenant, ANN, title="Refund order 1")
    late = bot.ask(title=f"Ask {ANN}", expires_in_hours=1)
    travel(days=31)
    typed = {"All that holds one of these texts": f"{ANN}\r\n\r\nnobody", "Why": "Ticket 7"}
    page = open_page("erase").fill(typed).press("Show what would go")
    assert ("Refund order 1" in page, "left alone: 1" in page, bool(traces(ANN))) == (
        True,
        True,
        True,
    )
    assert bot.status(late) == "expired"
    travel(days=31)
    fresh = open_page("erase")
    page = Page(fresh.browser, page.address, page.response).press("Erase these for good")
    assert ("has changed, so nothing was erased" in page, f"Ask {ANN}" in page) == (True, True)
    assert "Erased: 2 request(s)" in page.press("Erase these for good")
    assert (traces(ANN), tenant.events("erasure")[0].actor) == (set(), "user:manager")


def test_of_two_first_erasures_each_keeps_its_ids(tenant, bot, manager, travel, monkeypatch):
    for text in (ANN, BEN):
        paid(tenant, text, approval_request_id=f"order-{len(text)}")
    travel(days=31)

    def overtaken(*arguments):
        monkeypatch.setattr(finding, "by_text", by_text)
        erase("--matching", BEN)
        return by_text(*arguments)

    by_text = finding.by_text
    monkeypatch.setattr(finding, "by_text", overtaken)
    assert manager.post("/v1/erasures", {"matching": [ANN], "reason": "Ticket 7"})["requests"] == 1
    for text in (ANN, BEN):
        again = bot.try_to_ask(approval_request_id=f"order-{len(text)}", **payment_for(text))
        assert again.refusal == (409, "already_redeemed")


def test_nobody_elses_request_goes_for_its_reviewer_or_its_policy(tenant, bot, mailbox):
    listed = {"argument": "to", "operator": "in", "values": [ANN, "eve@x.example"]}
    tenant.policy("Known", effect="approve", action="refund", conditions=[listed])
    ann = tenant.member("ann.smith")
    assert ann.decide(
        bot.ask(**payment_for(BEN), reviewers={"users": ["ann.smith"]}), "rejected"
    ).ok
    tenant.run_due_work("notify")
    said = erase("--matching", ANN, "ann.smith")
    assert "Erased 0 request(s), 0 case(s), 0 job(s), 0 file(s), 0 event(s)" in said
    assert "Known. It is in the conditions of this policy, which a manager has to change" in said


@pytest.fixture
def run(tenant, bot, travel):
    """A conversation, now over, that looked up and paid two customers."""
    for text in (ANN, BEN):
        step = {"job_name": "Desk", "name": "find_customer", "payload": {"email": text}}
        assert bot.post("/v1/runs/desk/steps", step, headers={"Idempotency-Key": str(len(text))}).ok
        paid(tenant, text, job_id="desk", job_name="Desk")
    travel(hours=2)
    tenant.run_due_work("clear_up", "notify", "expire")


def test_a_run_loses_only_the_customers_calls(run, tenant):
    said = erase("--matching", ANN)
    assert ("Erased 1 request(s), 0 case(s)" in said, "1 step(s)" in said) == (True, True)
    assert ("Left alone: job desk. It is a run." in said, traces(ANN)) == (True, set())
    assert [step.payload for step in Step.objects.filter(name="find_customer")] == [{"email": BEN}]


def test_a_run_that_goes_on_meanwhile_is_listed(run, bot, monkeypatch):
    def late(*arguments):
        assert bot.post("/v1/runs/desk/steps", {"job_name": "Desk", "name": "hello"}).ok
        carry_out(*arguments)

    carry_out = erasures.carry_out
    monkeypatch.setattr(erasures, "carry_out", late)
    assert "Left alone: job desk. It went on during the erasure" in erase("--matching", ANN)
