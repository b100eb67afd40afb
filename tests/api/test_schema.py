"""Generated requests, good and bad, get no 500 and no answer that the schema does not describe."""

import pytest
import schemathesis
from django.db import transaction
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from scheduling.hosted import api_handler
from tests.support.clients import refund, scheduled

pytestmark = pytest.mark.slow

CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]
EXAMPLES = 6


@pytest.fixture
def places(tenant, puller):
    """A value that exists, for each parameter of a path."""
    case = puller.new_case(puller.new_job(job_id="j"), case_id="c")
    assert puller.post(f"{case}/steps", scheduled(hours=1)).ok
    puller.ask(case, approval_request_id="r", action=refund(), editable=["amount"])
    tenant.policy("resend", effect="review", action="refund")
    assert tenant.manager.put("/v1/actions/resend", {"arguments_schema": {"properties": {}}}).ok
    call = tenant.manager.post("/v1/jobs/j/poll")["call_id"]
    named = {"job_id": "j", "case_id": "c", "request_id": "r", "slug": "bot", "name": "resend"}
    file = puller.post("/v1/files?name=a.pdf", b"%PDF-")["file_id"]
    assert puller.put(
        "/v1/agents/bot/recurrences/resend", {"cron": "@daily", "time_zone": "UTC"}
    ).ok
    tenant.policy("Writes", effect="review", action="write", allow_grants=True)
    write = puller.ask(case, action={"name": "write"})
    assert tenant.manager.decide(write, "approved", grant={"count": 1, "hours": 1}).ok
    named["grant_id"] = puller.get("/v1/grants")["results"][0]["grant_id"]
    return {**named, "index": 1, "call_id": call, "file_id": file, "username": "manager"}


@pytest.fixture
def application(monkeypatch):
    """Django's handler would close the connection, and with it the test's transaction."""
    monkeypatch.setattr("django.core.signals.request_started.receivers", [])
    monkeypatch.setattr("django.core.signals.request_finished.receivers", [])
    return api_handler()


@pytest.mark.parametrize("mode", list(schemathesis.GenerationMode))
def test_the_api_keeps_to_its_schema(tenant, places, application, mode):
    schema = schemathesis.openapi.from_wsgi("/v1/openapi.json", application)
    keys, statuses = (tenant.bot.key, tenant.manager.key), set()
    for operation in (found.ok() for found in schema.get_all_operations()):

        @seed(1)
        @settings(
            max_examples=EXAMPLES,
            phases=[Phase.generate],
            database=None,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        )
        @given(operation.as_strategy(generation_mode=mode), st.booleans())
        def check(case, keeps_its_path):
            if not keeps_its_path:
                case.path_parameters = {name: places[name] for name in case.path_parameters}
            if isinstance(case.query, dict):
                case.query.pop("wait", None)
            for key in keys:
                with transaction.atomic():
                    response = case.call(headers={"Authorization": f"Bearer {key}"})
                    transaction.set_rollback(True)
                case.validate_response(response, checks=CHECKS)
                statuses.add(response.status_code)

        check()
    assert {200, 400, 403, 404} <= statuses
