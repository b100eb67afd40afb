"""A node and a controller that send what their SDKs send, with a mock receiver behind."""

import json

from tests.support.clients import APPROVED, form_of


class Node:
    def __init__(self, tenant, receiver):
        self.tenant, self.receiver, self.api = tenant, receiver, tenant.bot

    def post(self, path, body, **headers):
        headers |= {"X-API-Key": self.api.key, "Authorization": ""}
        return self.api.post(f"/api/v1/{path}", body, headers=headers)

    def register(self, instance="first", node="bot"):
        body = {"id": node, "base_url": self.receiver.url, "instance_id": instance}
        return self.post("nodes/register", {**body, "reasoners": [{"id": "review"}]})

    def execute(self, **given):
        execution = self.post("execute/async/bot.review", {"input": given})["execution_id"]
        self.receiver.answer_json({"status": "processing"}, 202)
        assert self.tenant.run_due_work("call") == 1
        self.receiver.answer_json({"resolved": True})
        return execution

    def pause(self, execution, request_id="r", **keys):
        callback = f"{self.receiver.url}/webhooks/approval"
        body = {"approval_request_id": request_id, "callback_url": callback, **keys}
        return self.post(f"agents/bot/executions/{execution}/request-approval", body)

    def approval(self, execution):
        return self.api.get(f"/api/v1/agents/bot/executions/{execution}/approval-status")

    def report(self, execution, status, **keys):
        return self.post(f"executions/{execution}/status", {"status": status, **keys})

    def status(self, execution):
        return self.api.status(f"/api/v1/executions/{execution}")

    def comes_back(self, *, resolved, instance="second"):
        """A new process, which takes dispatches and may or may not have a waiter."""
        reply = json.dumps({"resolved": resolved}).encode()
        self.receiver.reply = lambda got: (202 if "reasoners" in got.path else 200, {}, reply)
        assert self.register(instance).ok

    def dispatch_again(self, execution):
        assert self.tenant.manager.post(f"/v1/jobs/{execution}/methods/dispatch-again").ok
        self.tenant.run_due_work("call")

    def dispatches(self):
        return [got for got in self.receiver.received if "reasoners" in got.path]

    def callbacks(self):
        return [got.json() for got in self.receiver.received if got.path == "/webhooks/approval"]


class Controller:
    def __init__(self, api, url):
        self.api, self.url = api, url

    def event(self, kind, details, workspace="acme", **source):
        body = {"source": source, "workspace": workspace, "event_type": kind, "details": details}
        headers = {"Authorization": f"Api-Key {self.api.key}"}
        return self.api.post(f"/w/{workspace}/api/v1/ctrl-events/", body, headers=headers)

    def register(self, *slugs, api_key="first"):
        method = {"name": "start", "fields": [{"name": "count", "type": "int"}]}
        agents = [
            {"slug": slug, "name": slug.title(), "methods": {"job_start": method}} for slug in slugs
        ]
        details = {"server_id": "s1", "url": self.url, "api_key": api_key, "agents": agents}
        return self.event("server.register", details)

    def update(self, index, case="c", **keys):
        blank = dict.fromkeys(("name", "error", "cost", "payload"))
        details = {**blank, "is_final": False, "upsert": False, "index": index, **keys}
        return self.event("agent.case.update", details, job="j", case=case)

    def ask(self, index, title="Well?", fields=(APPROVED,), **keys):
        form = form_of(*fields, question=title, **keys)
        assert self.update(index, name=title, payload={"supervaizer_form": form}).ok == {}
        (request,) = self.api.get("/v1/approvals?status=pending")["results"]
        return f"/v1/approvals/{request['approval_request_id']}"

    def echo(self, index, delivered):
        payload = {**delivered, "response_type": "human_input"}
        return self.update(index, name="Human Input Response", payload=payload)
