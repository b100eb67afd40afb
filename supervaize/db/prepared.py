"""Reads whose SQL is built once and run many times.

On the busiest paths, building a query costs several times more than running it. This leans on the
compiler's internals, so Django's version is bounded. What it would get wrong raises TypeError.
"""

import re
from collections.abc import Callable, Sequence
from functools import cache
from operator import itemgetter
from typing import Any, Generic, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.models.base import ModelState
from django.db.models.query import ModelIterable
from psycopg.sql import quote

from supervaize.db import statements

_Row = TypeVar("_Row", bound=models.Model)


class _Slot(models.Expression):
    """Stands for a value while the query is built."""

    def __init__(self, position: int) -> None:
        super().__init__(output_field=models.Field())
        self.position = position

    def as_sql(self, *_: Any, **__: Any) -> tuple[str, Any]:
        return "%s", (self,)


class Prepared(Generic[_Row]):
    """Decorates a function that filters on its arguments, which reach the database as given."""

    def __init__(self, build: Callable[..., models.QuerySet[_Row]]) -> None:
        self._build = build
        self._plan: _Plan | None = None

    def __call__(self, *values: Any) -> list[_Row]:
        if None in values:
            raise TypeError("A prepared query cannot compare with None. Give it one of its own.")
        self._plan = self._plan or _Plan(self._build(*map(_Slot, range(len(values)))))
        return self._plan.run(values)

    def first(self, *values: Any) -> _Row | None:
        return next(iter(self(*values)), None)


class _Plan:
    def __init__(self, rows: models.QuerySet[Any]) -> None:
        if rows._prefetch_related_lookups:  # type: ignore[attr-defined]
            raise TypeError("A prepared query cannot prefetch. Read the related rows separately.")
        if rows._iterable_class is not ModelIterable:
            raise TypeError("A prepared query gives instances. Use only() in place of values().")
        compiler: Any = rows.query.get_compiler(DEFAULT_DB_ALIAS)
        self._sql, self._parameters = _with_constants(*compiler.as_sql())
        selected = [column[0] for column in compiler.select]
        self._converters = [
            (position, convert, expression)
            for position, (converters, expression) in compiler.get_converters(selected).items()
            for convert in converters
        ]
        self._annotations = list(compiler.annotation_col_map.items())
        self._model = _ModelColumns(compiler.klass_info, selected)

    def run(self, values: Sequence[Any]) -> list[Any]:
        given = [
            values[item.position] if type(item) is _Slot else item for item in self._parameters
        ]
        rows = statements.run(self._sql, given)
        link = connections[DEFAULT_DB_ALIAS] if rows else None
        return [self._instance(list(row), link) for row in rows]

    def _instance(self, row: list[Any], link: Any) -> Any:
        for position, convert, expression in self._converters:
            # Every converter of ours and of Django's leaves a null as it is.
            if (value := row[position]) is not None:
                row[position] = convert(value, expression, link)
        instance = self._model.read(row)
        for name, position in self._annotations:
            setattr(instance, name, row[position])
        return instance


def _with_constants(sql: str, parameters: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """Write a query's fixed values into its text, so that PostgreSQL can keep one plan for it."""
    if connections[DEFAULT_DB_ALIAS].vendor != "postgresql":
        return sql, parameters
    texts = ("%s" if type(one) is _Slot else quote(one).replace("%", "%%") for one in parameters)
    slots = [one for one in parameters if type(one) is _Slot]
    return re.sub("%[s%]", lambda found: "%%" if found[0] == "%%" else next(texts), sql), slots


class _ModelColumns:
    """Where a model's columns are in a row, and those of the models that are selected with it."""

    def __init__(self, described: dict[str, Any], selected: list[Any]) -> None:
        self._model, places = described["model"], described["select_fields"]
        self._names = [selected[place].target.attname for place in places]
        self._key = places[self._names.index(self._model._meta.pk.attname)]
        # With the key again at the end, since one place alone would not give a tuple.
        self._values = itemgetter(*places, self._key)
        self._related = [
            (_ModelColumns(other, selected), other["local_setter"], other["remote_setter"])
            for other in described.get("related_klass_infos", ())
        ]

    def read(self, row: list[Any]) -> Any:
        if row[self._key] is None:
            return None
        instance = _made_of(self._model, zip(self._names, self._values(row), strict=False))
        instance._state.adding, instance._state.db = False, DEFAULT_DB_ALIAS
        for columns, link, link_back in self._related:
            link(instance, other := columns.read(row))
            if other is not None:
                link_back(other, instance)
        return instance


def new(model: type[_Row], /, **values: Any) -> _Row:
    """What `model(**values)` gives, with no signals, for rows that are made by the thousand."""
    names, fixed, made = _defaults_of(model)
    if unknown := values.keys() - names:
        raise TypeError(f"{model.__name__} has no field {min(unknown)!r}.")
    row: _Row = _made_of(model, fixed)
    vars(row).update({name: default() for name, default in made if name not in values})
    for name, value in values.items():
        setattr(row, name, value)
    return row


def _made_of(model: Any, values: Any) -> Any:
    """An instance, as unpickling makes one. `Model.__init__` takes several times as long."""
    instance = model.__new__(model)
    vars(instance).update(values, _state=ModelState())
    return instance


@cache
def _defaults_of(model: Any) -> tuple[set[str], dict[str, Any], list[tuple[str, Any]]]:
    """A model's names for its fields, its fixed defaults, and those that are made for each row."""
    fields = model._meta.concrete_fields
    varying = [field for field in fields if field.has_default() and callable(field.default)]
    return (
        {name for field in fields for name in (field.name, field.attname)},
        {field.attname: field.get_default() for field in fields if field not in varying},
        [(field.attname, field.default) for field in varying],
    )
