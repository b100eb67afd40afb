"""Reading a workspace's rows in batches, at a cost that is linear in what is stored."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

from django.db.models import Model, QuerySet

from supervaize.workspaces.models import Workspace

_Item = TypeVar("_Item")
# A row can hold a few MiB.
_ROWS, _KEYS = 100, 5000


def batches(items: Iterable[_Item], size: int = 500) -> Iterator[list[_Item]]:
    left = iter(items)
    while batch := list(islice(left, size)):
        yield batch


def where_in(rows: QuerySet[Any], column: str, values: Iterable[Any]) -> Iterator[Any]:
    """The rows with one of any number of values in a column."""
    for batch in batches(values):
        yield from rows.filter(**{f"{column}__in": batch})


def scan(
    workspace: Workspace, model: type[Model], *columns: str, at_once: int = _ROWS
) -> Iterator[dict[str, Any]]:
    """These columns of each of a workspace's rows, with its `pk`."""
    rows = model._base_manager.order_by("pk")
    for keys in batches(_keys(workspace, model), at_once):
        yield from rows.filter(pk__in=keys).values("pk", *columns)


def path_to_workspace(model: type[Model]) -> str | None:
    required = [one for one in model._meta.fields if one.related_model and not one.null]
    for field in sorted(required, key=lambda one: one.related_model is not Workspace):
        if field.related_model is Workspace:
            return field.name
        if rest := path_to_workspace(field.related_model):  # type: ignore[arg-type]
            return f"{field.name}__{rest}"
    return None


def _keys(workspace: Workspace, model: type[Model]) -> Iterator[int]:
    # Filtered here, or the database might sort all of the workspace's rows for each batch.
    owned = model._base_manager.order_by("pk").values_list("pk", str(path_to_workspace(model)))
    last = 0
    while batch := list(owned.filter(pk__gt=last)[:_KEYS]):
        yield from (pk for pk, owner in batch if owner == workspace.pk)
        last = batch[-1][0]
