"""Lists, by a cursor that stays valid while rows are added."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

from django.conf import settings
from django.db.models import Model, QuerySet
from django.http.request import split_domain_port
from pydantic import BaseModel, Field, create_model
from rest_framework.request import Request

from supervaize.protocol import exact_json, limits
from supervaize.protocol.base import Message

# A record can hold a few MiB.
_ROWS_AT_ONCE = 25

_Row = TypeVar("_Row", bound=Model)


class Paged(Message):
    cursor: int | None = Field(None, ge=0, lt=2**63, description="From the last page's `next`.")
    limit: int = Field(100, ge=1, le=1000)

    def filters(self, **columns: str) -> dict[str, Any]:
        """The filters that were given, by the column that each one names."""
        values = {column: getattr(self, name) for name, column in columns.items()}
        return {column: value for column, value in values.items() if value is not None}


class InPeriod(Message):
    since: str | None = Field(None, description="The first day, in UTC, or a time.")
    until: str | None = Field(None, description="The last day, or a time to stop at.")


@cache
def page_of(record: type[BaseModel]) -> type[BaseModel]:
    return create_model(
        f"{record.__name__}Page",
        results=(list[record], ...),  # type: ignore[valid-type]
        next=(str | None, Field(description="The address of the next page.")),
        next_cursor=(str | None, ...),
    )


def each(as_record: Callable[[_Row], Any]) -> Callable[[Sequence[_Row]], list[Any]]:
    """For `page`, where a record needs only its own row."""
    return lambda rows: [*map(as_record, rows)]


def page(
    request: Request,
    rows: QuerySet[_Row],
    query: Paged,
    order: str,
    as_records: Callable[[Sequence[_Row]], list[Any]],
) -> dict[str, Any]:
    """Up to `limit` records. The page ends early, with its cursor, once it is large."""
    column = order.removeprefix("-")
    beyond = f"{column}__{'gt' if order == column else 'lt'}"
    results: list[Any] = []
    cursor, size = query.cursor, 0
    while len(results) < query.limit and size < limits.PAGE_BYTES:
        wanted = min(_ROWS_AT_ONCE, query.limit - len(results))
        rest = rows if cursor is None else rows.filter(**{beyond: cursor})
        found = list(rest.order_by(order)[: wanted + 1])
        for row, record in zip(found, as_records(found[:wanted]), strict=False):
            if size < limits.PAGE_BYTES:
                results.append(record)
                cursor, size = getattr(row, column), size + len(exact_json.dumps(record))
        if not found or getattr(found[-1], column) == cursor:
            return {"results": results, "next": None, "next_cursor": None}
    return {"results": results, "next": _address(request, str(cursor)), "next_cursor": str(cursor)}


def _address(request: Request, cursor: str) -> str:
    """The next page's address, under the host by which the client reached us."""
    parameters = request.query_params.copy()
    parameters["cursor"] = cursor
    # Not `get_host`, which refuses an internal name. Only this client is sent the address.
    host = request.META.get("HTTP_HOST") or request.get_host()
    public = urlsplit(settings.SUPERVAIZE_BASE_URL)
    is_internal = host != public.netloc and split_domain_port(host)[0]
    origin = f"{request.scheme}://{host}" if is_internal else settings.SUPERVAIZE_BASE_URL
    return f"{origin}{quote(request.path_info, safe='/%')}?{parameters.urlencode()}"
