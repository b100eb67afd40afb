"""The calls that only a person may approve, and what that person is told."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from supervaize.protocol import exact_json
from supervaize.protocol.approvals import RequestRecord
from supervaize.protocol.errors import Invalid
from supervaize.protocol.values import abridged
from supervaize.sdk.client.wire import write_json

_ERROR_STANDS = timedelta(hours=1)
_LONGEST = 900
_ARGUMENTS = "action.arguments."
_ABSENT = object()


class ToolError(NamedTuple):
    at: datetime
    text: str


def after_an_error(identical: Sequence[RequestRecord], other: ToolError | None) -> str | None:
    """The reason for a person, if the tool lately answered such a call with an error."""
    outcomes = (request.outcome for request in identical if request.tool_error)
    errors = [ToolError(one.recorded_at, str(one.result)) for one in outcomes if one]
    last = max([*errors, *filter(None, [other])], default=None)
    if last is None or last.at + _ERROR_STANDS < datetime.now(UTC):
        return None
    return (
        f"An identical call ran at {last.at:%H:%M} UTC, and may have taken effect. "
        f"The tool reported an error: {abridged(last.text, _LONGEST)}"
    )


def for_loose_spelling(misfit: Invalid, arguments: dict[str, Any]) -> str | None:
    """The reason for a person, if a server might still take these arguments, such as "5" for 5.

    None if one is missing, or is a number out of range. The model can put those right itself.
    """
    said = []
    for path, causes in misfit.fields.items():
        name, cause = path.removeprefix(_ARGUMENTS), " ".join(causes)
        value = _value_at(arguments, name)
        is_out_of_range = exact_json.is_number(value) and cause.startswith("Enter")
        if not path.startswith(_ARGUMENTS) or value is _ABSENT or is_out_of_range:
            return None
        said.append(f"{name} will be sent as {abridged(write_json(value).decode(), 200)}. {cause}")
    lead = "It does not fit the tool's schema, so the server may read it otherwise, or refuse it."
    return abridged(" ".join([lead, *said]), _LONGEST) if said else None


def _value_at(value: Any, path: str) -> Any:
    members = dict(enumerate(value)) if isinstance(value, list) else value
    by_name = {str(key): item for key, item in members.items()} if isinstance(members, dict) else {}
    first, _dot, rest = path.partition(".")
    if path in by_name:
        return by_name[path]
    return _value_at(by_name[first], rest) if first in by_name else _ABSENT
