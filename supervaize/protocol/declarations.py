"""A declared action: a manager's word on its arguments, and on how the server runs it."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from supervaize.protocol import limits
from supervaize.protocol.base import Document, Message
from supervaize.protocol.values import HttpUrl, JsonObject, Name, Seconds, Slug

_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]{1,100}", re.ASCII)
# These say where a request goes and where it ends, so only the HTTP client writes them.
_THE_CLIENTS = ("host", "content-length", "transfer-encoding", "connection", "accept-encoding")
_CREDENTIALS = ("authorization", "proxy-authorization", "cookie")


def _check_header_name(name: str) -> str:
    if not _HEADER_NAME.fullmatch(name):
        raise ValueError("A header's name has letters, digits and hyphens, and no colon or space.")
    if name.lower() in _THE_CLIENTS:
        raise ValueError("The server sets this header itself.")
    return name


def _check_header_value(value: str) -> str:
    if not (value.strip() and value.strip().isascii() and value.strip().isprintable()):
        raise ValueError("A header's value is one line of ASCII text.")
    return value.strip()


def _in_capitals(value: Any) -> Any:
    return value.strip().upper() if isinstance(value, str) else value


HeaderName = Annotated[str, AfterValidator(_check_header_name)]
HeaderValue = Annotated[str, Field(max_length=4000), AfterValidator(_check_header_value)]
Method = Annotated[Literal["GET", "POST", "PUT", "PATCH", "DELETE"], BeforeValidator(_in_capitals)]


class RunSpec(Message):
    """The HTTP request by which the server carries an action out."""

    agents: list[Slug] = Field(min_length=1, max_length=1000, description="Who may ask for it.")
    url: HttpUrl = Field(description="{name} in the path takes that argument.")
    method: Method = "POST"
    encoding: Literal["json", "form"] = "json"
    headers: dict[HeaderName, HeaderValue] = Field({}, max_length=limits.HEADERS)
    secret_headers: dict[HeaderName, HeaderValue | None] | None = Field(
        None,
        max_length=limits.HEADERS,
        description="Never returned. Leave this out to keep them all, or give null to keep one.",
    )
    idempotency_header: HeaderName | None = None
    timeout_seconds: Annotated[Seconds, Field(le=limits.SEND_SECONDS)] = 30.0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if exposed := [name for name in self.headers if name.lower() in _CREDENTIALS]:
            raise ValueError(f"{exposed[0]} holds a credential, so put it in secret_headers.")
        named = [*self.headers, *(self.secret_headers or ()), self.idempotency_header or ""]
        if len({name.lower() for name in named}) < len(named):
            raise ValueError("Give each header once.")
        return self


class ActionShape(Message):
    """What an action's arguments are. An export holds this much of a declaration."""

    title: Name | None = None
    arguments_schema: JsonObject
    editable: list[str] = Field([], max_length=limits.FORM_FIELDS)


class Declare(ActionShape):
    run: RunSpec | None = None


class DeclarationRecord(Document):
    name: str
    revision: int
    title: str | None
    arguments_schema: JsonObject
    editable: list[str]
    run: JsonObject | None = Field(description="Without its secret headers.")
    secret_header_names: list[str]
    warnings: list[str] = Field([], description="Only in the answer to saving it.")
