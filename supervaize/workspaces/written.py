"""The columns that hold what agents and people wrote, as opposed to our own facts.

Declaring a column with one of these fields is what registers it. Pages then mask it with no filter,
and a search cannot see the secrets in it.
"""

import re
from typing import Any, TypeVar

from django.db import models
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe

from supervaize.db.fields import ExactJSONField
from supervaize.workspaces import hidden_characters
from supervaize.workspaces.masking import masked

_Set = TypeVar("_Set", contravariant=True)
_Get = TypeVar("_Get", covariant=True)
_MARKER = re.compile(r"⟦U\+[0-9A-F]{4,6}⟧")
_SPACING = re.compile(r"[\t\n\r]|  ")


class Written(str):
    """Text that an agent or a person wrote. A template draws it as `shown` does."""

    __slots__ = ()

    def __html__(self) -> SafeString:
        return shown(self)


class WrittenField(models.Field[_Set, _Get]):
    def deconstruct(self) -> Any:
        """Describe this as the plain field, since the migrations need see no difference."""
        name, _, args, kwargs = super().deconstruct()
        plain = type(self).__bases__[-1]
        module = re.sub(r"^(django\.db\.models)\.fields$", r"\1", plain.__module__)
        return name, f"{module}.{plain.__name__}", args, kwargs


class _WrittenString(WrittenField[_Set, _Get]):
    def from_db_value(self, value: str | None, *_: Any) -> str | None:
        return value and Written(value)


class WrittenTextField(_WrittenString[_Set, _Get], models.TextField[_Set, _Get]):
    _pyi_private_set_type: str
    _pyi_private_get_type: str


class WrittenCharField(_WrittenString[_Set, _Get], models.CharField[_Set, _Get]):
    _pyi_private_set_type: str
    _pyi_private_get_type: str


class WrittenJSONField(WrittenField[Any, Any], ExactJSONField):
    """JSON with such text anywhere in it. Pages draw it through `data_table`, which masks it."""


def revealed(text: str) -> str:
    """The text without secrets, and with a marker for each character that hides or reorders."""
    return hidden_characters.marked(masked(text))


def highlighted(text: str) -> SafeString:
    """Text as HTML with no secrets, and with a highlighted marker for each hidden character."""
    # No quotation marks here or in `shown`, so that neither could end an attribute.
    return mark_safe(
        _MARKER.sub(r"<mark class=hidden-character>\g<0></mark>", escape(revealed(text)))
    )


def shown(value: object) -> SafeString:
    """Text as HTML: masked, with hidden characters marked, and its line breaks and spaces kept."""
    markup = highlighted(str(value))
    return format_html("<span class=text>{}</span>", markup) if _SPACING.search(markup) else markup
