"""A workspace with members and keys, made through the real services."""

import io
from functools import cached_property
from urllib.parse import urlsplit

from django.core.management import call_command
from django.test import Client

from cases import agents
from scheduling import queue
from scheduling.models import Work
from supervaize.operations.work import tasks
from supervaize.workbench.addresses import slug_in, without_workspace
from supervaize.workspaces import keys, members
from supervaize.workspaces.access import Actor
from tests.support.clients import Api, unique

ALL_METHODS = {
    "methods": {
        **{
            role: {} for role in ("job_start", "job_stop", "job_status", "job_poll", "human_answer")
        },
        "custom": {"resend": {"fields": [{"name": "copies", "type": "int", "required": True}]}},
    },
    "scheduled_methods": ["bot.follow_up"],
}
# Shared, because each client loads the middleware, and with it every static file's details.
_API_CLIENT = Client()


def in_process(method, path, content, headers):
    headers = dict(headers)
    kind = headers.pop("Content-Type")
    return _API_CLIENT.generic(
        method, path, content, content_type=kind, headers=headers, RAW_URI=path
    )


class Tenant:
    def __init__(self, slug=None, send=in_process):
        self.workspace, _ = members.create_workspace(slug or unique("tenant"))
        self.operator, self._send = Actor.operator(self.workspace), send

    def agent_key(self, *slugs, **options):
        for slug in slugs:
            agents.ensure_agent(self.operator, slug)
        return Api(self._send, keys.create_agent_key(self.operator, slugs, **options))

    def member(self, username, role="reviewer", teams=()):
        user = members.ensure_user(self.operator, username, email=f"{username}@example.com")
        membership = members.set_member(self.operator, user, role, teams)
        api = Api(self._send, keys.create_user_key(self.operator, membership))
        api.membership, api.username = membership, username
        return api

    @cached_property
    def bot(self):
        return self.agent_key("bot", answer_for_users=True)

    @cached_property
    def manager(self):
        return self.member("manager", "manager")

    @cached_property
    def reviewer(self):
        return self.member("reviewer")

    def policy(self, name, **rule):
        return self.manager.put(f"/v1/policies/{name}", rule).ok

    def request_row(self, path):
        return self.workspace.requests.get(approval_request_id=path.split("/")[-1], is_latest=True)

    def events(self, prefix=""):
        found = self.workspace.audit_events.filter(event__startswith=prefix).order_by("sequence")
        return list(found)

    def claim(self):
        return self.bot.post("/v1/calls/claim")["call"]

    def finish(self, call, **result):
        path = f"/v1/calls/{call['call_id']}/result"
        return self.bot.post(path, {"attempt": call["attempt"], **result})

    def run_due_work(self, *kinds):
        """Do here what a worker would do with the work of these kinds that is due."""
        due = Work.objects.filter(workspace=self.workspace, kind__in=kinds).not_held()
        done = 0
        while claimed := queue.claim(due, "test", 1):
            tasks.perform(*claimed[0])
            done += 1
        return done


def command(*arguments):
    printed = io.StringIO()
    call_command(*map(str, arguments), stdout=printed)
    return printed.getvalue()


class Browser(Client):
    """Follows the redirects that only put a workspace in the address."""

    def generic(self, method, path, *arguments, **options):
        response = super().generic(method, path, *arguments, **options)
        moved = urlsplit(response.get("Location", "")).path
        asked = urlsplit(path).path
        if slug_in(moved) != slug_in(asked) and without_workspace(moved) == without_workspace(
            asked
        ):
            return self.generic(method, response["Location"], *arguments, **options)
        return response


def browser_of(api, kind=Browser):
    client = kind()
    client.force_login(api.membership.user, "django.contrib.auth.backends.ModelBackend")
    return client


def delivered(tenant, mailbox):
    """Who has been mailed since this was last called, and on what occasion."""
    tenant.run_due_work("recount", "remind", "escalate", "notify")
    told = sorted(
        (letter["To"].partition("@")[0], letter["Subject"].partition(":")[0]) for letter in mailbox
    )
    mailbox.clear()
    return told
