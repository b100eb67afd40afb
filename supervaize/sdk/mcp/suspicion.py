"""The calls that only a person may approve, and what that person is told."""

from datetime import UTC, datetime, timedelta
from typing import Any

from supervaize.protocol import exact_json
from supervaize.protocol.errors import Invalid
from supervaize.protocol.values import abridged, format_time
from supervaize.sdk.client.account import Account
from supervaize.sdk.client.wire import write_json

_ERROR_STANDS = timedelta(hours=1)
_LONGEST = 900
_ARGUMENTS = "action.arguments."
_ABSENT = object()


async def after_an_error(account: Account, action: dict[str, Any]) -> str | None:
    """The reason for a person, if the tool lately answered such a call with an error."""
    since = format_time(datetime.now(UTC) - _ERROR_STANDS)
    errored = await account.list_approvals(action=action["name"], tool_error_since=since)
    for request in reversed(errored):
        # A model's retry may take up a reviewer's edit.
        versions = (dict(one) for one in (request.proposed_action, request.action) if one)
        if request.outcome and any(exact_json.same(one, action) for one in versions):
            error = abridged(str(request.outcome.result), _LONGEST)
            return (
                f"An identical call ran at {request.outcome.recorded_at:%H:%M} UTC, and may have "
                f"taken effect. The tool reported an error: {error}"
            )
    return None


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
