"""Reads and writes whose SQL is built once and run many times.

On the busiest paths, building a query costs several times more than running it. This leans on the
compiler's internals, so Django's version is bounded. What it would get wrong raises TypeError.
"""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import product
from typing import Any, Generic, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.models.base import ModelState
from django.db.models.query import ModelIterable

from supervaize.db import statements

# Far below either database's limit on the values in one statement.
_ROWS_AT_ONCE = 200
_STORED_AS_IS: dict[type, type] = {
    models.BooleanField: bool,
    models.CharField: str,
    models.TextField: str,
    models.ForeignKey: int,
    models.PositiveIntegerField: int,
}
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
        self._sql, self._parameters = compiler.as_sql()
        selected = [column[0] for column in compiler.select]
        self._converters = list(compiler.get_converters(selected).items())
        self._annotations = list(compiler.annotation_col_map.items())
        self._model = _ModelColumns(compiler.klass_info, selected)

    def run(self, values: Sequence[Any]) -> list[Any]:
        given = [
            values[item.position] if isinstance(item, _Slot) else item for item in self._parameters
        ]
        link = connections[DEFAULT_DB_ALIAS]
        return [self._instance(list(row), link) for row in statements.run(self._sql, given)]

    def _instance(self, row: list[Any], link: Any) -> Any:
        for position, (converters, expression) in self._converters:
            for convert in converters:
                row[position] = convert(row[position], expression, link)
        instance = self._model.read(row)
        for name, position in self._annotations:
            setattr(instance, name, row[position])
        return instance


class _ModelColumns:
    """Where a model's columns are in a row, and those of the models that are selected with it."""

    def __init__(self, described: dict[str, Any], selected: list[Any]) -> None:
        self._model, places = described["model"], described["select_fields"]
        self._places = {selected[place].target.attname: place for place in places}
        self._key = self._places[self._model._meta.pk.attname]
        self._related = [
            (_ModelColumns(other, selected), other["local_setter"], other["remote_setter"])
            for other in described.get("related_klass_infos", ())
        ]

    def read(self, row: list[Any]) -> Any:
        if row[self._key] is None:
            return None
        # As unpickling does it. `Model.__init__` would take most of the query's time.
        instance = self._model.__new__(self._model)
        vars(instance).update({name: row[place] for name, place in self._places.items()})
        instance._state = ModelState()
        instance._state.adding, instance._state.db = False, DEFAULT_DB_ALIAS
        for columns, link, link_back in self._related:
            link(instance, other := columns.read(row))
            if other is not None:
                link_back(other, instance)
        return instance


def update(row: models.Model, *names: str) -> None:
    """Save these columns of a row, with no signals."""
    statements.run(*change(row, *names))


def change(row: models.Model, *names: str) -> statements.Statement:
    """The statement that saves these columns of a row."""
    sql, fields = _update_statement(type(row), names, "id = %s")
    return sql, [*_values_of([row], fields), row.pk]


def change_all(
    model: type[models.Model], condition: str, values: Sequence[Any], /, **columns: Any
) -> statements.Statement:
    """The statement that sets these columns in every row that meets a condition, given in SQL."""
    sql, fields = _update_statement(model, tuple(columns), condition)
    link = connections[DEFAULT_DB_ALIAS]
    return sql, [*(item.get_db_prep_save(columns[item.name], link) for item in fields), *values]


def insert(*rows: models.Model, along_with: Sequence[statements.Statement] = ()) -> None:
    """Insert rows of one model, with no signals, and give each its key."""
    model = type(rows[0])
    start, one_row, fields = _insert_statement(model)
    for row, field in product(rows, _relations_of(model)):
        if getattr(row, field.attname) is None and (related := field.get_cached_value(row, None)):
            # It was saved after it was assigned.
            setattr(row, field.attname, related.pk)
    for at in range(0, len(rows), _ROWS_AT_ONCE):
        batch = rows[at : at + _ROWS_AT_ONCE]
        sql = f"{start} {', '.join([one_row] * len(batch))} RETURNING id"
        keys = statements.run_together(*along_with, (sql, _values_of(batch, fields)))
        along_with = ()
        # Keys rise in the order of insertion, whatever order they are returned in.
        for row, (key,) in zip(batch, sorted(keys), strict=True):
            row.pk, row._state.adding, row._state.db = key, False, DEFAULT_DB_ALIAS


def _values_of(rows: Sequence[models.Model], fields: Sequence[Any]) -> list[Any]:
    link = connections[DEFAULT_DB_ALIAS]
    return [
        value
        if (value := getattr(row, field.attname)) is None or _stored_as_is(field) is type(value)
        else field.get_db_prep_save(value, link)
        for row in rows
        for field in fields
    ]


@cache
def _stored_as_is(field: Any) -> type | None:
    """The type of the values that this field would pass to the database unchanged."""
    return next((plain for kind, plain in _STORED_AS_IS.items() if isinstance(field, kind)), None)


def _plain(fields: list[Any]) -> list[Any]:
    """The fields, unless Django or the database would fill one in as it is saved."""
    for field in fields:
        is_automatic = getattr(field, "auto_now", False) or getattr(field, "auto_now_add", False)
        if is_automatic or field.has_db_default() or field.generated:
            raise TypeError(f"A prepared write cannot fill in {field}. Give it a plain default.")
    return fields


@cache
def _update_statement(
    model: type[models.Model], names: tuple[str, ...], condition: str
) -> tuple[str, list[Any]]:
    fields = _plain([model._meta.get_field(name) for name in names])
    assignments = ", ".join(f'"{field.column}" = %s' for field in fields)
    return f'UPDATE "{model._meta.db_table}" SET {assignments} WHERE {condition}', fields


@cache
def _relations_of(model: type[models.Model]) -> list[Any]:
    return [field for field in model._meta.concrete_fields if field.is_relation]


@cache
def _insert_statement(model: type[models.Model]) -> tuple[str, str, list[Any]]:
    fields = _plain([field for field in model._meta.concrete_fields if not field.primary_key])
    columns = ", ".join(f'"{field.column}"' for field in fields)
    one_row = f"({', '.join(['%s'] * len(fields))})"
    return f'INSERT INTO "{model._meta.db_table}" ({columns}) VALUES', one_row, fields
