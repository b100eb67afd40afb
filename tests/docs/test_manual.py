"""The README and the docs: their examples run, and their links lead somewhere."""

import json
import os
import re
import shlex
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from tests.support.live import ROOT, eventually, kill_tree, listens, only_case, skip_without
from tests.support.manual import FENCE, PAGES, PROGRAMS, blocks
from tests.support.policies import refund_of
from tests.support.postgres import free_port

pytestmark = pytest.mark.once


@pytest.fixture
def run(live, tmp_path):
    """Starts a program in a folder that holds every example, with an agent's key."""
    for name, code in PROGRAMS.items():
        (tmp_path / name).write_text(code)
    started = []

    def start(*arguments, program=sys.executable, agent="bot", **variables):
        if not shutil.which(program):
            skip_without(program)
        variables |= live.agent_key(agent).variables
        options = {"program": program, "variables": variables, "cwd": tmp_path, "stdout": -1}
        started.append(live.site.spawn(*arguments, **options))
        return started[-1]

    yield start
    for process in started:
        kill_tree(process)


def output_of(process):
    printed = process.stdout.read().decode()
    assert process.wait() == 0, printed
    return printed


def registered(tenant, agent):
    eventually(lambda: tenant.manager.get(f"/v1/agents/{agent}")["transport"] != "none")


def test_every_example_is_run():
    files = [*Path(__file__).parent.glob("*.py"), *ROOT.glob("tests/frameworks/**/test_*.py")]
    tests = "".join(file.read_text() for file in files)
    assert [name for name in PROGRAMS if f'"{name}"' not in tests] == []


def test_the_first_agent(live, run):
    script = run("first_agent.py")
    job = "/v1/jobs/" + live.manager.decide(live.pending()[0], "approved")["job_id"]
    assert output_of(script) == "approved\n"
    assert (live.ended(job)["status"], live.ended(job)["total_cost"]) == ("completed", "0.02")


def test_the_same_with_curl(live, run):
    if not shutil.which("curl"):
        skip_without("curl")
    script = run("-ec", blocks("README.md", "sh")[1], program="sh")
    assert live.manager.decide(live.pending()[0], "rejected").ok
    assert re.findall(r'"status":"(\w+)"', output_of(script)) == ["pending", "rejected"]


def test_the_readmes_function(live, run):
    script = run("pay.py")
    assert live.manager.decide(live.pending()[0], "approved", arguments={"amount": "60"}).ok
    assert (output_of(script), output_of(run("pay.py"))) == ("Paying 60\n", "")


def test_redeeming_with_curl(live, run):
    for program in ("curl", "jq"):
        if not shutil.which(program):
            skip_without(program)
    (commands,) = blocks("docs/how-to/ask-over-http.md", "sh")
    script = run("-ec", commands, program="sh")
    (request,) = live.pending()
    assert live.manager.decide(request, "approved", arguments={"amount": "60"}).ok
    assert output_of(script) == "Paying 60\n"
    assert live.manager.get(request)["outcome"]["status"] == "succeeded"
    assert output_of(run("-ec", commands, program="sh")) == "Not paying: already_redeemed\n"


def test_asking_a_customer(run):
    assert output_of(run("ask_customer.py")) == "{'value': 'credit'}\n"


def test_a_secret(live, run):
    run("with_a_token.py", agent="payouts")
    registered(live, "payouts")
    set_token = f"""
from cases import agents
from supervaize.workspaces import access, members
operator = access.Actor.operator(members.find_workspace({live.slug!r}))
agent = agents.find_agent(operator, "payouts")
agents.set_parameters(operator, agent, {{"BANK_TOKEN": "s3cr3t-t0k3n"}})
"""
    live.site.command("shell", "-v0", "-c", set_token)
    assert live.ended(live.start("payouts"))["message"] == "Refused: [BANK_TOKEN]"


@pytest.mark.slow
def test_the_refund_agent_and_its_tests(live, run):
    run("refunds.py", agent="refunds")
    registered(live, "refunds")
    job = live.start("refunds", order_id="1042")
    assert live.manager.decide(live.pending(job)[0], "approved").ok
    assert live.ended(job)["message"] == "Paid 89.90"
    assert "2 passed" in output_of(run("-m", "pytest", "test_refunds.py"))


def test_the_guard(live, run):
    script = run("guard.py")
    assert live.manager.decide(live.pending()[0], "approved", arguments={"amount": "60"}).ok
    assert output_of(script) == "Paying 60\n"


def test_the_invoice(live, run, tmp_path):
    (tmp_path / "invoice.pdf").write_bytes(b"%PDF-1.4")
    script = run("invoice.py")
    lines = [{"item": "Delivery", "price": 4500}]
    eventually(lambda: live.manager.get("/v1/approvals")["results"])
    request = "/v1/approvals/INV%2F2027%2F0042"
    assert live.manager.decide(request, "approved", arguments={"lines": lines})["attachments"]
    assert output_of(script) == "Paying 4500 cents\n"


@pytest.mark.slow
def test_the_proxy_passes_a_slash_and_the_largest_file(live, run, tmp_path):
    port, (location,) = free_port(), blocks("docs/how-to/deploy.md", "nginx")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (tmp_path / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {} http { access_log off; "
        + "".join(f"{kind}_temp_path {kind}; " for kind in kinds)
        + f"server {{ listen 127.0.0.1:{port}; "
        + location.replace("http://127.0.0.1:8000", live.site.url)
        + "} }"
    )
    nginx = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin") or skip_without("nginx")
    proxy = run("-p", tmp_path, "-c", "nginx.conf", "-e", "stderr", program=nginx)
    eventually(lambda: listens(proxy, f"http://127.0.0.1:{port}/healthz"))
    (tmp_path / "invoice.pdf").write_bytes(b"%PDF-".ljust(8 * 2**20))
    variables = {**live.bot.variables, "SUPERVAIZE_URL": f"http://127.0.0.1:{port}"}
    script = live.site.spawn("invoice.py", variables=variables, cwd=tmp_path, stdout=-1)
    eventually(lambda: live.manager.get("/v1/approvals")["results"])
    assert live.manager.decide("/v1/approvals/INV%2F2027%2F0042", "approved").ok
    assert output_of(script) == "Paying 8990 cents\n"


def test_the_form(live, run):
    script = run("ask_terms.py")
    assert live.manager.decide(live.pending()[0], fields={"Amount": "12.50"}).ok
    assert output_of(script) == "{'Amount': '12.50', 'Tell the customer': True}\n"


def test_the_scheduled_step(live, run):
    module = Path("reminders.py").stem
    run("-c", f"import {module}; {module}.agent.serve()", agent="reminders")
    registered(live, "reminders")
    job = live.start("reminders")
    eventually(lambda: live.manager.get("/v1/calls?status=completed")["results"])
    case = only_case(live, job)
    live.site.command("schedule", "run", live.slug, job.split("/")[-1], case.split("/")[-1], 1)
    assert live.ended(job)["status"] == "completed"
    assert live.manager.steps(case)[0]["scheduled_result"] == "Reminded Ada"


def test_the_node_agent(live, run):
    port = free_port()
    run("greeter.mjs", program="node", agent="greeter", PORT=str(port))

    def refuses_what_is_not_signed():
        with suppress(httpx.TransportError):
            return httpx.post(f"http://127.0.0.1:{port}/", json={}).status_code == 401

    eventually(refuses_what_is_not_signed)
    job = live.start("greeter")
    assert live.manager.decide(live.pending(job)[0], "approved").ok
    assert live.ended(job)["message"] == "The greeting was approved."


def test_an_incident(live, run):
    run("refunds.py", agent="refunds")
    registered(live, "refunds")
    job = live.start("refunds", order_id="1042")
    (request,) = live.pending(job)
    freeze, unfreeze = blocks("docs/how-to/handle-an-incident.md", "sh")

    def follow(commands):
        lines = commands.replace("acme", live.slug).splitlines()
        return "".join(live.site.command(*shlex.split(line)[1:]) for line in lines)

    assert follow(freeze) == "Agent refunds is frozen.\n"
    assert live.manager.decide(request, "approved").ok
    audit = "/v1/audit?agent=refunds"
    eventually(lambda: live.manager.get(audit)["results"][-1]["event"] == "redemption.refused")
    printed = follow(unfreeze)
    assert (printed.count("Unspent approval"), "Withdrew 1" in printed) == (2, True)
    assert live.manager.decide(live.pending(job)[0], "approved", revision=2)["round"] == 2
    assert live.ended(job)["message"] == "Paid 89.90"


def policies_in_the_manual():
    pages = ("write-a-policy", "set-a-budget", "approve-in-stages")
    examples = [block for page in pages for block in blocks(f"docs/how-to/{page}.md", "json")]
    return {f"Example {number}": json.loads(block) for number, block in enumerate(examples)}


def test_a_declared_refund(live, run, receiver):
    receiver.answer_json({"amount": 2500})
    variables = {
        **live.manager.variables,
        "STRIPE_URL": receiver.url,
        "STRIPE_KEY": "sk_test_12345",
    }
    assert live.bot
    program = PROGRAMS["declare_refund.py"].replace("my-agent", "bot")
    assert live.site.spawn("-c", program, variables=variables).wait() == 0
    script = run("ask_for_refund.py", "ch_1")
    assert live.manager.decide(live.pending()[0], "approved").ok
    assert output_of(script) == "Refunded 2500\n"
    script = run("-ec", blocks("docs/how-to/have-the-server-run-it.md", "sh")[0], program="sh")
    assert live.manager.decide(live.pending()[0], "approved").ok
    assert '"outcome":{"status":"succeeded"' in output_of(script)
    assert [one.body for one in receiver.received] == [
        b"charge=ch_1&amount=2500",
        b"charge=ch_1042&amount=2500",
    ]


def test_the_policies(live, run, tmp_path):
    for name, team in (("ana", "finance"), ("ben", "finance"), ("lead", "leads")):
        live.member(name, teams=[team])
    (tmp_path / "policies.json").write_text(json.dumps({"policies": policies_in_the_manual()}))
    agent, key = live.bot, live.manager.variables
    program = PROGRAMS["apply_policies.py"].replace("my-agent", "bot")
    script = live.site.spawn("-c", program, variables=key, cwd=tmp_path, stdout=-1)
    assert output_of(script).startswith(f"{[*policies_in_the_manual()]} [] []")
    for amount, quorum in (("50000.00", 2), ("-60000", 2), ("501", 1)):
        keys = refund_of(amount, customer_id="c")
        asked = agent.try_to_ask(**keys, requested_by=live.manager.username)
        assert (asked["quorum"], asked["reviewers"]["teams"]) == (quorum, ["finance"])


def test_setting_up_and_exporting(own_site):
    pages = (
        "deploy",
        "export-the-audit-trail",
        "make-a-key",
        "back-up-and-restore",
        "prune-old-jobs",
        "keep-policies-in-git",
    )
    script = "".join(block for page in pages for block in blocks(f"docs/how-to/{page}.md", "sh"))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    shell = own_site.spawn("-ec", script, program="sh", variables={"PATH": path}, stdout=-1)
    assert "Intact: 3 events of workspace 'acme'" in output_of(shell)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", FENCE.sub("", page.read_text()))
    for name, anchor in links:
        target = page.parent / (name or page.name)
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.+)$", FENCE.sub("", target.read_text()), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings
            ]


def test_the_contents_list_every_page():
    contents, docs = (ROOT / "docs/README.md").read_text(), ROOT / "docs"
    names = [str(page.relative_to(docs)) for page in PAGES if page.name != "README.md"]
    assert [name for name in names if f"({name})" not in contents] == []


def test_every_setting_is_documented():
    source = (ROOT / "supervaize/settings.py").read_text() + (
        ROOT / "supervaize/environment.py"
    ).read_text()
    read = set(re.findall(r'\("((?:SUPERVAIZE|DATABASE)_\w+)"', source))
    read -= {"SUPERVAIZE_OIDC", "SUPERVAIZE_SLACK"}  # Prefixes.
    assert (
        read - set(re.findall(r"`(\w+)`", (ROOT / "docs/reference/settings.md").read_text()))
        == set()
    )


def test_the_architecture_names_files_that_exist():
    named = re.findall(r"`([\w/]+/\w+\.py)`", (ROOT / "docs/architecture.md").read_text())
    assert len(named) > 15
    assert [name for name in named if not (ROOT / name).exists()] == []
