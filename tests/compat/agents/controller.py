"""Two agents on the unmodified Supervaizer SDK, run by its own Python."""

import os
import sys
from datetime import UTC, datetime, timedelta

from supervaizer import (
    Account,
    Agent,
    AgentMethod,
    AgentMethods,
    Case,
    CaseNodeUpdate,
    EntityStatus,
    JobResponse,
    Parameter,
    ParametersSetup,
    Server,
)

account = Account(
    workspace_id=os.environ["WORKSPACE"], api_key=os.environ["KEY"], api_url=os.environ["URL"]
)
cases = {}


def ask(case, question):
    fields = [{"name": "Approved", "type": bool, "field_type": "BooleanField", "required": False}]
    form = {"question": question, "answer": {"fields": fields}}
    case.request_human_input_sync(
        CaseNodeUpdate(name=question, payload={"supervaizer_form": form}), ""
    )


def job_start(fields, context, agent_parameters=None, **_):
    job_id = context.job_id
    if fields["script"] == "raise":
        raise ValueError("The bank said no.")
    case = cases[job_id] = Case.start_sync(
        job_id=job_id, account=account, name="Order", description=""
    )
    seen = {"count": fields.get("count"), "parameters": str(agent_parameters)}
    case.update_sync(CaseNodeUpdate(name="Dialling", cost=0.5, payload=seen))
    case.patch_step_sync(1, CaseNodeUpdate(name="Talked", cost=0.25, payload=seen))
    if fields["script"] == "finish":
        at = datetime.now(UTC) + timedelta(hours=1)
        case.update_sync(
            CaseNodeUpdate(
                name="Later",
                scheduled_at=at,
                scheduled_method="__main__.job_stop",
                scheduled_status="pending",
            )
        )
        case.close_sync(case_result={"ok": True})
        return JobResponse(
            job_id=job_id, status=EntityStatus.COMPLETED, message="Done", payload={"n": 1}
        )
    ask(case, "First?")
    return JobResponse(job_id=job_id, status=EntityStatus.AWAITING, message="Asked")


def human_answer(job_id, fields, message=None, **_):
    case = cases[job_id]
    if fields["Approved"] and not any(step.name == "Second?" for step in case.updates):
        ask(case, "Second?")
    else:
        case.close_sync(case_result={"answer": fields, "message": message})


def job_stop(context, **_):
    cases[context["job_id"]].update_sync(CaseNodeUpdate(name="Stopping"))
    return JobResponse(job_id=context["job_id"], status=EntityStatus.CANCELLED, message="Stopped")


def job_status(job_id, **_):
    return JobResponse(job_id=job_id, status=EntityStatus.IN_PROGRESS, message="All is well")


def resend(fields, context, **_):
    cases[context.job_id].update_sync(CaseNodeUpdate(name=f"Resent to {fields['to']}"))
    return JobResponse(job_id=context.job_id, status=EntityStatus.AWAITING, message="Resent")


def method(name, *fields):
    return AgentMethod(name=name, method=f"__main__.{name}", fields=list(fields))


def agent(name):
    methods = AgentMethods(
        job_start=method(
            "job_start",
            {"name": "script", "type": str, "required": True},
            {"name": "count", "type": int},
        ),
        job_stop=method("job_stop"),
        job_status=method("job_status"),
        human_answer=method("human_answer"),
        custom={"resend": method("resend", {"name": "to", "type": str})},
    )
    parameters = ParametersSetup.from_list([Parameter(name="TOKEN", is_secret=True)])
    return Agent(
        name=name, version="1", description="", methods=methods, parameters_setup=parameters
    )


port = int(sys.argv[1])
Server(
    agents=[agent("Refunds"), agent("Calls")],
    supervisor_account=account,
    host="127.0.0.1",
    port=port,
    public_url=f"http://127.0.0.1:{port}",
    mac_addr="00-00-00-00-00-01",
    admin_interface=False,
).launch()
