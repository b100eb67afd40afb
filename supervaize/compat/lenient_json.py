"""Reading what other SDKs let through unchecked."""

from typing import Any

from supervaize.protocol import exact_json, limits
from supervaize.protocol.errors import Invalid
from supervaize.protocol.values import check_http_url


def text_of(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else exact_json.dumps(value)


def object_of(value: Any) -> dict[str, Any] | None:
    return value if value is None or isinstance(value, dict) else {"value": value}


def required_object(value: Any, name: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise Invalid.at(name, "Expected a JSON object.")
    return value


def objects_in(value: Any) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def url_of(value: Any, name: str) -> str:
    try:
        return check_http_url(str(value)).rstrip("/")
    except ValueError as error:
        raise Invalid.at(name, str(error)) from None


def id_of(value: Any, name: str) -> str:
    """Our id for another SDK's id. One that cannot be ours gets a stable replacement."""
    text = text_of(value)
    if not text:
        raise Invalid.at(name, "This key is required.")
    if len(text) <= limits.ID_LENGTH and text.isprintable():
        return text
    readable = "".join(char if char.isprintable() and char != "/" else "_" for char in text[:150])
    return f"{readable}~{exact_json.fingerprint(text)[:16]}"
