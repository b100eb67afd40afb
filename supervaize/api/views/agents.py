"""Routes for agents and the calls made to them."""

from typing import Any

from rest_framework.views import APIView

from cases import agents
from cases.models import Agent
from scheduling import wakeups
from scheduling.calls import call_body
from scheduling.models import OUTSTANDING, Work
from supervaize.api.operation import operation
from supervaize.api.paging import Paged, each, page, page_of
from supervaize.api.waiting import NotYet, Wait, wait_for
from supervaize.operations.jobs import records, registration
from supervaize.operations.work import attempts, failures, pulling, schedule
from supervaize.protocol import exact_json
from supervaize.protocol.agents import (
    AgentRecord,
    AgentSpec,
    CallRecord,
    CallResult,
    Claim,
    Claimed,
    Heartbeat,
    HeartbeatReply,
    WebhookSecret,
)
from supervaize.protocol.jobs import Dismissal
from supervaize.protocol.statuses import WorkStatus
from supervaize.workspaces.access import Actor


class CallFilter(Paged):
    job_id: str | None = None
    status: WorkStatus | None = None


class Agents(APIView):
    @operation("list_agents", query=Paged, returns=page_of(AgentRecord))
    def get(self, actor: Actor, query: Paged) -> Any:
        found = Agent.objects.visible_to(actor).select_related("workspace")
        return page(self.request, found, query, "pk", each(records.agent_record))


class OneAgent(APIView):
    @operation("get_agent", returns=AgentRecord)
    def get(self, actor: Actor, slug: str) -> Any:
        return records.agent_record(agents.find_agent(actor, slug))

    # Not keyed, because a receipt would hold the secret in the clear.
    @operation("register_agent", body=AgentSpec, needs_body=True, returns=AgentRecord, keyed=False)
    def put(self, actor: Actor, slug: str, body: AgentSpec) -> Any:
        """Declare the agent's methods. With a webhook_url it is called there; else it pulls."""
        agent = registration.register(actor, slug, body)
        secret = agents.webhook_secret(agent) if body.webhook_url else None
        return records.agent_record(agent, webhook_secret=secret)


class AgentWebhookSecret(APIView):
    @operation("get_webhook_secret", returns=WebhookSecret)
    def get(self, actor: Actor, slug: str) -> Any:
        """The secret that signs this agent's calls and callbacks."""
        agent = agents.find_agent(actor, slug)
        actor.require_agent("read a webhook secret")
        return {"webhook_secret": agents.webhook_secret(agent)}


class Calls(APIView):
    @operation("list_calls", query=CallFilter, returns=page_of(CallRecord))
    def get(self, actor: Actor, query: CallFilter) -> Any:
        found = Work.objects.calls().visible_to(actor).select_related("job__agent")
        found = found.filter(**query.filters(job_id="job__job_id", status="status"))
        return page(self.request, found, query, "pk", each(records.call_record))


class ClaimCall(APIView):
    @operation("claim_call", body=Claim, query=Wait, returns=Claimed, keyed=False)
    def post(self, actor: Actor, body: Claim, query: Wait) -> Any:
        """Lease the agent's next call. Keep the lease with heartbeats, and end it with a result."""

        def check() -> Any:
            agent = pulling.pulling_agent(actor, body)
            if call := pulling.claim(agent):
                return {"call": call_body(call)}
            return NotYet({"call": None}, wakeups.topic(Agent, agent.pk), pulling.next_due(agent))

        return wait_for(self.request, query.seconds, check)


class CallHeartbeat(APIView):
    @operation("heartbeat", body=Heartbeat, returns=HeartbeatReply, keyed=False)
    def post(self, actor: Actor, body: Heartbeat) -> Any:
        return {"lost": pulling.heartbeat(pulling.pulling_agent(actor, body), body)}


class OneCall(APIView):
    @operation("get_call", query=Wait, returns=CallRecord)
    def get(self, actor: Actor, call_id: str, query: Wait) -> Any:
        """Read a call. With `wait`, it answers as soon as the call has ended."""

        def check() -> Any:
            call = attempts.find_call(actor, call_id)
            record = records.call_record(call)
            running = call.status in OUTSTANDING
            return NotYet(record, wakeups.topic(Work, call.pk)) if running else record

        return wait_for(self.request, query.seconds, check)


class ReportResult(APIView):
    @operation("report_result", body=CallResult, returns=CallRecord, keyed=False)
    def post(self, actor: Actor, call_id: str, body: CallResult) -> Any:
        call = attempts.find_call(actor, call_id)
        actor.require_agent("report a call's result")
        exact_json.check_item_size(
            body.response.as_json() if body.response else body.result, "This result"
        )
        return records.call_record(attempts.report(call, body))


class RetryCall(APIView):
    @operation("retry_call", returns=CallRecord)
    def post(self, actor: Actor, call_id: str) -> Any:
        """Run a failed call again, under the same id. For managers."""
        return records.call_record(schedule.retry(actor, attempts.find_call(actor, call_id)))


class DismissCall(APIView):
    @operation("dismiss_call", body=Dismissal, returns=CallRecord)
    def post(self, actor: Actor, call_id: str, body: Dismissal) -> Any:
        """Say that a failed call needs no more attention. For managers."""
        call = attempts.find_call(actor, call_id)
        return records.call_record(failures.dismiss_work(actor, call, body.note))
