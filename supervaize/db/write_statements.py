"""The SQL that inserts or updates a model's rows, built once for each shape."""

from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any

from django.db import connection, models

from supervaize.db.fields import ExactDecimalField, ExactJSONField
from supervaize.db.statements import Statement

_STORED_AS_IS: dict[type, type] = {
    models.BooleanField: bool,
    models.CharField: str,
    models.TextField: str,
    models.ForeignKey: int,
    models.IntegerField: int,
}
# A column's attribute, the type of the values that need no converting, and what converts others.
_Column = tuple[str, type | None, Callable[[Any], Any]]


def insertion(rows: Sequence[models.Model]) -> Statement:
    """Insert rows of one model. If they have no keys, it returns those that they get."""
    has_keys = rows[0].pk is not None
    start, one_row, columns = _insert_shape(type(rows[0]), has_keys)
    sql = f"{start} {', '.join([one_row] * len(rows))}{'' if has_keys else ' RETURNING id'}"
    return sql, _stored([*map(vars, rows)], columns)


def one_of(column: str, count: int) -> str:
    """The condition that a column has one of that many values."""
    return f"{column} IN ({', '.join(['%s'] * count)})"


def update(
    model: type[models.Model], new: Mapping[str, Any], condition: str, values: Sequence[Any]
) -> Statement:
    """Set these columns in every row that meets a condition, which is given in SQL."""
    sql, columns = _update_shape(model, tuple(new), condition)
    return sql, [*_stored([new], columns), *values]


def _stored(rows: Sequence[Mapping[str, Any]], columns: Sequence[_Column]) -> list[Any]:
    return [
        value if (value := row[name]) is None or type(value) is plain else convert(value)
        for row in rows
        for name, plain, convert in columns
    ]


def _column(field: Any) -> _Column:
    """Refuses a field that Django or the database would fill in as it is saved."""
    is_automatic = getattr(field, "auto_now", False) or getattr(field, "auto_now_add", False)
    if is_automatic or field.has_db_default() or field.generated:
        raise TypeError(f"A prepared write cannot fill in {field}. Give it a plain default.")
    plain = next((plain for kind, plain in _STORED_AS_IS.items() if isinstance(field, kind)), None)
    if isinstance(field, ExactJSONField | ExactDecimalField):
        return field.attname, None, field.get_prep_value
    if plain is str:
        return field.attname, str, str
    if isinstance(field, models.DateTimeField):
        return field.attname, datetime if connection.vendor == "postgresql" else None, _in_utc
    return field.attname, plain, lambda value: field.get_db_prep_save(value, connection)


def _in_utc(moment: datetime) -> str:
    """A time as Django keeps it in SQLite."""
    return str(moment.astimezone(UTC).replace(tzinfo=None))


@lru_cache(maxsize=512)
def _update_shape(
    model: type[models.Model], names: tuple[str, ...], condition: str
) -> tuple[str, list[_Column]]:
    fields: list[Any] = [model._meta.get_field(name) for name in names]
    assignments = ", ".join(f'"{field.column}" = %s' for field in fields)
    sql = f'UPDATE "{model._meta.db_table}" SET {assignments} WHERE {condition}'
    return sql, [*map(_column, fields)]


@cache
def _insert_shape(model: type[models.Model], with_key: bool) -> tuple[str, str, list[_Column]]:
    fields = [field for field in model._meta.concrete_fields if with_key or not field.primary_key]
    names = ", ".join(f'"{field.column}"' for field in fields)
    one_row = f"({', '.join(['%s'] * len(fields))})"
    start = f'INSERT INTO "{model._meta.db_table}" ({names}) VALUES'
    return start, one_row, [*map(_column, fields)]
