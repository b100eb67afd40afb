"""Admin pages without a browser."""

import html
import re
from html.parser import HTMLParser
from urllib.parse import quote

from django.urls import reverse

from approvals.notifications import channels
from scheduling.models import Work
from supervaize.workspaces import groups
from tests.support.clients import APPROVED, form_of, form_step, job_of, scheduled
from tests.support.tenant import ALL_METHODS


def url(name, *args):
    return reverse(f"admin:{name}", args=args)


def words(response):
    markup = re.sub(r"<[^>]*>", " ", response.content.decode())
    return " ".join(html.unescape(markup).split())


class _Inputs(HTMLParser):
    """What a browser would post from the form that holds a decision, with each input's label."""

    def __init__(self, markup):
        super().__init__()
        self.sent, self.names, self.buttons = {}, {}, {}
        self._open = self._select = None
        self.feed(markup[markup.index('id="content"') :])

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        name, value = given.get("name"), given.get("value")
        if tag in ("label", "button", "textarea"):
            self._open = (tag, given, [])
        if given.get("type") == "submit":
            self.buttons[value] = {}
            return
        if "aria-label" in given and name:
            self.names[given["aria-label"]] = name
        if tag == "select":
            self._select = name
            self.sent[name] = [""] if "multiple" not in given else []
        elif tag == "option" and "selected" in given:
            self.sent[self._select] = [value]
        elif tag == "input" and (
            given.get("type") not in ("radio", "checkbox") or "checked" in given
        ):
            unstated = "on" if given.get("type") == "checkbox" else ""
            self.sent.setdefault(name, []).append(unstated if value is None else value)

    def handle_data(self, data):
        if self._open:
            self._open[2].append(data)

    def handle_endtag(self, tag):
        if self._open and self._open[0] == tag:
            _, given, parts = self._open
            text, self._open = "".join(parts), None
            if tag == "textarea":
                self.sent[given["name"]] = [text.removeprefix("\n")]
            elif tag == "button":
                self.buttons[text.strip()] = {given.get("name"): given.get("value") or ""}
            elif "for" in given:
                self.names[text.split(" (")[0].strip()] = given["for"].removeprefix("id_")


class Page:
    """An open page, which posts its own inputs as a browser with no JavaScript would."""

    def __init__(self, browser, address, response=None):
        self.browser, self.response = browser, response or browser.get(address)
        redirects = getattr(self.response, "redirect_chain", None)
        self.address = redirects[-1][0] if redirects else address
        self.markup, self.words = self.response.content.decode(), words(self.response)
        self._inputs = _Inputs(self.markup)

    def __contains__(self, text):
        return text in self.words

    def __repr__(self):
        return self.words

    def __getitem__(self, label):
        return self._inputs.sent[self._inputs.names[label]][0]

    @property
    def labels(self):
        return list(self._inputs.names)

    def fill(self, typed):
        """Types by label, or by name where an input has no label of its own."""
        for label, text in typed.items():
            self._inputs.sent[self._inputs.names.get(label, label)] = text
        return self

    def press(self, button):
        sent = {**self._inputs.sent, **self._inputs.buttons[button]}
        sent.pop(None, None)
        return Page(self.browser, self.address, self.browser.post(self.address, sent, follow=True))

    def approve(self, typed=None):
        """Approves, and confirms if asked to."""
        page = self.fill(typed or {}).press("Approve")
        return page.press("Confirm and approve") if "until you confirm" in page else page


def populate(tenant, text, request_id=None):
    """One of everything, with `text` wherever an agent may write. Returns each page's address."""
    bot, request_id = tenant.bot, request_id or text.replace("/", "")
    field = {"name": text, "label": text, "description": text, "choices": [[text, text], "other"]}
    method = {"name": text, "description": text, "fields": [field]}
    declared = {
        **ALL_METHODS,
        "name": text,
        "description": text,
        "version": text,
        "methods": {**ALL_METHODS["methods"], "job_start": method, "custom": {"resend": method}},
        "parameters": [{"name": "TOKEN", "description": text}],
    }
    assert bot.put("/v1/agents/bot", declared).ok
    job = bot.new_job(name=text, requested_by=text)
    case = bot.new_case(job, name=text, description=text, metadata={text: text})
    step = {"name": text, "message": text, "error": text, "payload": {text: [text]}, "cost": 1}
    assert bot.post(f"{case}/steps", [step, {**step, **scheduled(hours=1)}, form_step(APPROVED)]).ok
    assert bot.put(f"{case}/steps/1", {**step, "cost": 2}).ok
    dialog = dict.fromkeys(("content", "objective", "instructions", "confirm_label"), text)
    dialog["messages"] = [{"role": text, "text": text}]
    assert bot.post(f"{case}/steps", {"payload": {"supervaizer_dialog": dialog}}).ok
    action = {"name": text, "arguments": {text: text, "note": text}}
    question = {
        "approval_request_id": request_id + job[-8:],
        "title": text,
        "description": f"{text} [x](javascript:alert(1)) ![i](https://images.example/i.png)",
        "payload": {text: text},
        "form": form_of(field, question=text),
        "action": action,
        "editable": ["note"],
        "requested_by": text,
    }
    assert bot.try_to_ask(case, **question).ok
    row = tenant.workspace.requests.latest("pk")
    path = f"/v1/approvals/{quote(row.approval_request_id, safe='')}"
    assert tenant.manager.post(f"{path}/comments", {"text": text}).ok
    assert tenant.manager.decide(path, "request_changes", feedback=text).ok
    assert bot.try_to_ask(case, **{**question, "round": 2, "owner": {"user_id": text}}).ok
    assert bot.post(f"{job_of(case)}/poll").ok
    assert tenant.finish(tenant.claim(), error=text, traceback=text).ok
    report = {
        "message": text,
        "payload": {text: text},
        "error_message": text,
        "error_traceback": text,
    }
    assert bot.post(f"{job}/respond", {"status": "in_progress", **report}).ok
    tenant.policy("Policy", effect="review", action="other")
    shape = {"title": text, "arguments_schema": {"properties": {text: {"title": text}}}}
    run = {"agents": ["bot"], "url": "https://bank.example/pay", "headers": {"Version": "1"}}
    assert tenant.manager.put("/v1/actions/declared", {**shape, "run": run}).ok
    assert bot.try_to_ask(case, action={"name": "declared"}, run=True, title=text).ok
    channel = channels.add_channel(tenant.operator, "Mail", f"{job[-8:]}@example.com")
    workspace = tenant.workspace
    rows = [
        *workspace.requests.filter(job=row.job),
        row.job,
        row.case,
        row.agent,
        channel,
        workspace.declarations.get(),
        groups.map_group(tenant.operator, "payments", "reviewer", []),
        Work.objects.filter(job=row.job, status="failed").get(),
        workspace.policies.get(),
        workspace.keys.first(),
        tenant.manager.membership,
        workspace.audit_events.filter(event="request.request_changes").last(),
    ]
    return [
        *(url(f"{item._meta.app_label}_{item._meta.model_name}_change", item.pk) for item in rows),
        workspace.policy_versions.get().get_absolute_url(),
        workspace.declarations.get().get_absolute_url(),
        url("cases_case_step", row.case_id, 1),
        url("cases_agent_start", row.agent_id),
        url("cases_agent_freeze", row.agent_id),
        url("cases_job_stop", row.job_id),
        url("cases_job_dismiss", row.job_id),
        url("scheduling_work_dismiss", rows[-5].pk),
        url("cases_job_method", row.job_id, "resend"),
        url("approvals_approvalrequest_cancel", workspace.requests.latest("pk").pk),
        url("approvals_approvalrequest_reassign", workspace.requests.latest("pk").pk),
        url("workspaces_membership_cover", tenant.manager.membership.pk),
    ]


LISTS = [
    "/admin/",
    "/admin/?everyone=1",
    "/admin/overview/",
    "/admin/account/",
    "/admin/reviews/",
    "/admin/erase/",
    "/admin/approvals/approvalrequest/",
    "/admin/approvals/policy/",
    "/admin/approvals/policy/add/",
    "/admin/approvals/declaration/",
    "/admin/approvals/declaration/add/",
    "/admin/approvals/channel/",
    "/admin/approvals/channel/add/",
    "/admin/cases/job/",
    "/admin/cases/case/",
    "/admin/cases/agent/",
    "/admin/scheduling/work/",
    "/admin/workspaces/apikey/",
    "/admin/workspaces/apikey/add/",
    "/admin/workspaces/auditevent/",
    "/admin/workspaces/groupmapping/",
    "/admin/workspaces/groupmapping/add/",
    "/admin/workspaces/membership/",
    "/admin/workspaces/membership/invite/",
]
