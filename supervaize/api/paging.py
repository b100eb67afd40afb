"""Lists, by a cursor that stays valid while rows are added."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

from django.conf import settings
from django.db.models import Model, QuerySet
from pydantic import BaseModel, Field, create_model
from rest_framework.request import Request

from supervaize.protocol.base import Message

_Row = TypeVar("_Row", bound=Model)


class Paged(Message):
    cursor: int | None = Field(None, ge=0, lt=2**63, description="From the last page's `next`.")
    limit: int = Field(100, ge=1, le=1000)

    def filters(self, **columns: str) -> dict[str, Any]:
        """The filters that were given, by the column that each one names."""
        values = {column: getattr(self, name) for name, column in columns.items()}
        return {column: value for column, value in values.items() if value is not None}


@cache
def page_of(record: type[BaseModel]) -> type[BaseModel]:
    return create_model(
        f"{record.__name__}Page",
        results=(list[record], ...),  # type: ignore[valid-type]
        next=(str | None, Field(description="The address of the next page.")),
        next_cursor=(str | None, ...),
    )


def page(
    request: Request,
    rows: QuerySet[_Row],
    query: Paged,
    order: str,
    as_records: Callable[[Sequence[_Row]], list[Any]],
) -> dict[str, Any]:
    column = order.removeprefix("-")
    if query.cursor is not None:
        rows = rows.filter(**{f"{column}__{'gt' if order == column else 'lt'}": query.cursor})
    found = list(rows.order_by(order)[: query.limit + 1])
    cursor = address = None
    if len(found) > query.limit:
        cursor = str(getattr(found[query.limit - 1], column))
        parameters = request.query_params.copy()
        parameters["cursor"] = cursor
        address = request.build_absolute_uri(
            f"{quote(request.path_info, safe='/%')}?{parameters.urlencode()}"
        )
        public = urlsplit(settings.SUPERVAIZE_BASE_URL)
        if request.get_host() == public.netloc:
            # Behind a proxy, the request itself looks like plain http.
            address = urlsplit(address)._replace(scheme=public.scheme).geturl()
    return {"results": as_records(found[: query.limit]), "next": address, "next_cursor": cursor}
