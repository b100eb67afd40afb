"""Rows as the records that `supervaize.protocol` declares."""

from collections.abc import Callable, Collection, Mapping
from datetime import datetime
from decimal import Decimal
from operator import attrgetter
from typing import Any, Generic, TypeVar, get_args

from django.core.exceptions import ImproperlyConfigured
from django.db import models

from supervaize.protocol.base import Document
from supervaize.protocol.values import format_decimal, format_time

Record = dict[str, Any]
_Row = TypeVar("_Row", bound=models.Model)
_Getter = Callable[[Any], Any]


class Serializer(Generic[_Row]):
    """Turns a row into a record with exactly the keys that a protocol model declares.

    A key's value is the row's attribute of that name, unless `sources` gives a dotted path or a
    function for it. The caller passes the keys in `supplied`, which are otherwise null (or
    left out, if optional). A declared key with no value, or a source for no declared key, stops
    the server from starting.

    Records are plain dicts: building pydantic models would slow a batch, and their JSON would turn
    an agent's exact fractions into strings.
    """

    def __init__(
        self,
        document: type[Document],
        model: type[_Row],
        sources: Mapping[str, str | Callable[[_Row], Any]] | None = None,
        *,
        supplied: Collection[str] = (),
    ) -> None:
        declared, sources = document.model_fields, sources or {}
        if unknown := sorted({*sources, *supplied} - set(declared)):
            raise ImproperlyConfigured(f"{document.__name__} declares no key {unknown[0]!r}.")
        self._nulls: Record = dict.fromkeys(key for key in declared if declared[key].is_required())
        self._readers: list[tuple[str, _Getter, _Getter | None]] = []
        for key in (key for key in declared if key not in supplied):
            source = sources.get(key, key)
            if isinstance(source, str) and not hasattr(model, source.partition(".")[0]):
                raise ImproperlyConfigured(
                    f"{document.__name__}.{key} has no value: {model.__name__} has no {source!r}, "
                    "and its Serializer gives no other source."
                )
            get = attrgetter(source) if isinstance(source, str) else source
            self._readers.append((key, get, _format_for(declared[key].annotation, model, source)))

    def __call__(self, row: _Row, **supplied: Any) -> Record:
        record = self._nulls | supplied
        for key, get, convert in self._readers:
            value = get(row)
            record[key] = convert(value) if convert and value is not None else value
        return record


def _format_for(annotation: Any, model: type[models.Model], source: object) -> _Getter | None:
    """What a value needs to become JSON of the declared type, if anything."""
    types = _types_in(annotation)
    # A value that was stored as JSON is text already.
    if datetime in types:
        return lambda value: format_time(value) if isinstance(value, datetime) else value
    if Decimal in types:
        return lambda value: format_decimal(value) if isinstance(value, Decimal) else value
    # Django stores missing text as "", where a record says null.
    column = next((field for field in model._meta.fields if field.name == source), None)
    if column and column.blank and not column.null and type(None) in types:
        return lambda text: text or None
    return None


def _types_in(annotation: Any) -> list[Any]:
    return [annotation, *(kind for part in get_args(annotation) for kind in _types_in(part))]
