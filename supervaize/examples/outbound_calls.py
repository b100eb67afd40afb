"""Rings a list of numbers: a case for each, with retries, costs and a scheduled follow-up.

The telephone is pretend. A number that ends in 1 answers the second time, and one in 9 never.
"""

from datetime import UTC, datetime, timedelta
from typing import Any

from supervaize.sdk import (
    Agent,
    AgentMethod,
    AgentMethods,
    Case,
    CaseNodeUpdate,
    EntityStatus,
    Job,
    JobResponse,
)

ATTEMPTS = 3


def start(fields: dict[str, Any]) -> JobResponse:
    numbers = list(dict.fromkeys(fields["numbers"].replace(",", " ").split()))
    for number in numbers:
        case = Case.start_sync(case_id=f"call_{number}", name=f"Call {number}")
        if ring(case, number):
            ask_about_follow_up(case, number, fields["follow_up_seconds"])
        else:
            case.close_sync({"status": "failed", "reason": "Nobody answered."})
    return JobResponse(status=EntityStatus.COMPLETED, message=f"Rang {len(numbers)} numbers.")


def ring(case: Case, number: str) -> bool:
    for attempt in range(1, ATTEMPTS + 1):
        dialling = case.update_sync(CaseNodeUpdate(name=f"Dialling, attempt {attempt}"))
        if not number.endswith("9") and (attempt > 1 or not number.endswith("1")):
            talked = CaseNodeUpdate(name="Talked", cost="0.12", payload={"seconds": 48})
            case.patch_step_sync(dialling.index, talked)
            return True
        missed = CaseNodeUpdate(name=f"Attempt {attempt}", cost="0.01", error="No answer.")
        case.patch_step_sync(dialling.index, missed)
    return False


def ask_about_follow_up(case: Case, number: str, seconds: int) -> None:
    form = {
        "question": f"Send {number} a confirmation text?",
        "answer": {
            "fields": [
                {"name": "Approved", "type": bool},
                {"name": "Text", "type": str, "required": True, "default": "See you on Tuesday."},
                {
                    "name": "Seconds to wait",
                    "type": int,
                    "required": True,
                    "default": seconds,
                    "min_value": 0,
                    "max_value": 86_400,
                },
            ]
        },
    }
    case.request_human_input_sync(
        CaseNodeUpdate(payload={"supervaizer_form": form}),
        "They confirmed their appointment, and asked to have it **in writing**.",
    )


def human_answer(job_id: str, case_id: str, decision: str, fields: dict[str, Any]) -> None:
    case = Case.get_sync(job_id, case_id)
    if decision != "approved":
        case.close_sync({"status": "confirmed", "text": None})
        return
    case.update_sync(
        CaseNodeUpdate(
            name="Send the confirmation",
            scheduled_at=datetime.now(UTC) + timedelta(seconds=fields["Seconds to wait"]),
            scheduled_method="supervaize.examples.outbound_calls.send_text",
            scheduled_params={"job_id": job_id, "case_id": case_id, "text": fields["Text"]},
        )
    )


def send_text(job_id: str, case_id: str, text: str) -> dict[str, int]:
    case = Case.get_sync(job_id, case_id)
    case.update_sync(CaseNodeUpdate(name="Text sent", message=text, cost="0.04"))
    case.close_sync({"status": "confirmed", "text": text})
    return {"characters": len(text)}


def poll(job_id: str) -> JobResponse:
    counts = Job.get_sync(job_id).record.case_counts
    message = f"{counts['completed']} confirmed, {counts['failed']} not reached."
    return JobResponse(status=EntityStatus.COMPLETED, message=message)


agent = Agent(
    name="Outbound calls",
    methods=AgentMethods(
        job_start=AgentMethod(
            method=start,
            fields=[
                {
                    "name": "numbers",
                    "label": "Phone numbers",
                    "description": "One on each line, without spaces.",
                    "field_type": "TextField",
                    "required": True,
                },
                {
                    "name": "follow_up_seconds",
                    "label": "Seconds before a follow-up",
                    "type": int,
                    "required": True,
                    "default": 10,
                    "min_value": 0,
                    "max_value": 86_400,
                },
            ],
        ),
        job_poll=AgentMethod(method=poll),
        human_answer=AgentMethod(method=human_answer),
    ),
    scheduled_methods=[send_text],
)
