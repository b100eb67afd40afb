"""Probes for a load balancer or an orchestrator."""

from django.db import Error as DatabaseError
from django.db import connection
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt

from scheduling import heartbeats
from supervaize.api.errors import as_api_error, json_error, json_response
from supervaize.db import availability
from supervaize.protocol.errors import NotFound, Unavailable


@csrf_exempt
def healthz(request: HttpRequest) -> HttpResponse:
    return json_response({"status": "ok"})


@csrf_exempt
def readyz(request: HttpRequest) -> HttpResponse:
    try:
        stalled = heartbeats.stalled_queues()
        with connection.wrap_database_errors:
            is_postgres = connection.vendor == "postgresql"
            is_read_only = is_postgres and availability.is_read_only(connection.connection)
    except DatabaseError as error:
        return json_error(Unavailable(as_api_error(error).message))
    if is_read_only:
        connection.close()
        return json_error(Unavailable("The database is read-only. Try again."))
    if stalled:
        cause = f"No worker is making progress on: {', '.join(stalled)}."
        return json_error(Unavailable(cause, code="workers_stalled"))
    return json_response({"status": "ok"})


@csrf_exempt
def no_such_route(request: HttpRequest) -> HttpResponse:
    advice = (
        "/v1/docs lists them. A / in an id is written %2F, which a proxy must pass on as it is."
    )
    return json_error(NotFound(f"There is no such route. {advice}"))
