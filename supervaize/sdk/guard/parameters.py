"""What a guarded function's signature says of each parameter."""

import inspect
import typing
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from datetime import date, time
from decimal import Decimal
from enum import Enum
from functools import cached_property, lru_cache, reduce
from operator import or_
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    PydanticUserError,
    TypeAdapter,
    WrapValidator,
)
from pydantic.fields import FieldInfo
from pydantic_core import SchemaError

from supervaize.sdk.guard import signatures

NO_DEFAULT: Any = inspect.Parameter.empty
_VALIDATORS = (AfterValidator, BeforeValidator, PlainValidator, WrapValidator)
_DESCRIBING = ("title", "description", "examples", "json_schema_extra", "discriminator")
_SELF_DESCRIBING = (BaseModel, Enum, Decimal, date, time)


@dataclass(eq=False)
class Parameter:
    annotation: Any
    # A value, or a `Field` that has a default or a factory.
    declared_default: Any = NO_DEFAULT

    @classmethod
    def of(
        cls, function: Callable[..., Any], declared: inspect.Parameter, name: str
    ) -> "Parameter":
        """The parameter that takes the argument `name`, which may be one of `**kwargs`."""
        annotation = signatures.resolve(declared.annotation, function)
        if declared.kind == declared.VAR_POSITIONAL:
            return cls(tuple[annotation, ...])  # type: ignore[valid-type]
        if "Unpack" in repr(get_origin(annotation)):
            members = inspect.get_annotations(get_args(annotation)[0])
            annotation = signatures.resolve(members.get(name, Any), function)
            if get_origin(annotation) in (typing.Required, typing.NotRequired):
                (annotation,) = get_args(annotation)
        kind, *notes = get_args(annotation) if get_origin(annotation) is Annotated else [annotation]
        notes += [declared.default] if isinstance(declared.default, FieldInfo) else []
        fields = [note for note in notes if isinstance(note, FieldInfo) and not note.is_required()]
        default = declared.default
        if default is NO_DEFAULT or isinstance(default, FieldInfo):
            default = fields[-1] if fields else NO_DEFAULT
        return cls(_annotated(kind, [part for note in notes for part in _split(note)]), default)

    def default(self, earlier: dict[str, Any]) -> Any:
        """The value when the caller gives none. A factory may read the `earlier` arguments."""
        default = self.declared_default
        if isinstance(default, FieldInfo):
            return default.get_default(call_default_factory=True, validated_data=earlier)
        return default

    def for_value(self, value: Any) -> "Parameter":
        """This parameter, typed by a value such as a model or Decimal if it has no annotation."""
        annotation = self.annotation
        kind = get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation
        if kind is Any and (isinstance(value, _SELF_DESCRIBING) or is_dataclass(value)):
            own: Any = type(value)
            return _typed_as(self, own)
        return self

    @cached_property
    def validating(self) -> TypeAdapter[tuple[Any]] | None:
        """Applies the type, its constraints and the author's validators to a tuple of one value."""
        return _adapter(self.annotation)

    @cached_property
    def typing_only(self) -> TypeAdapter[tuple[Any]] | None:
        """Applies the type and its constraints, without validators that may have run already."""
        return _adapter(_without_validators(self.annotation))

    @property
    def validator_names(self) -> list[str]:
        return _validator_names(self.annotation)


@lru_cache(maxsize=1000)
def _typed_as(untyped: Parameter, kind: Any) -> Parameter:
    notes = get_args(untyped.annotation)[1:]
    return Parameter(_annotated(kind, [*notes]), untyped.declared_default)


def _annotated(kind: Any, notes: list[Any]) -> Any:
    return Annotated[(kind, *notes)] if notes else kind


def _split(note: Any) -> list[Any]:
    """A `Field` as its constraints and its description. Its default and alias belong to a model."""
    if not isinstance(note, FieldInfo):
        return [note]
    described = {key: value for key in _DESCRIBING if (value := getattr(note, key)) is not None}
    return [*note.metadata, *([Field(**described)] if described else [])]


def _adapter(annotation: Any) -> TypeAdapter[tuple[Any]] | None:
    # In a tuple, since pydantic takes no config for a model by itself.
    try:
        adapter: TypeAdapter[tuple[Any]] = TypeAdapter(
            tuple[annotation], config=ConfigDict(arbitrary_types_allowed=True)
        )
    except (PydanticUserError, SchemaError, TypeError):
        return None
    return adapter if adapter.pydantic_complete else None


def _without_validators(annotation: Any) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        notes = [note for note in arguments[1:] if not isinstance(note, _VALIDATORS)]
        return _annotated(_without_validators(arguments[0]), notes)
    if not _validator_names(annotation):
        return annotation
    plain = tuple(map(_without_validators, arguments))
    return reduce(or_, plain) if origin in (Union, UnionType) else origin[plain]


def _validator_names(annotation: Any) -> list[str]:
    if isinstance(annotation, _VALIDATORS):
        return [getattr(annotation.func, "__name__", repr(annotation.func))]
    return [name for part in get_args(annotation) for name in _validator_names(part)]
