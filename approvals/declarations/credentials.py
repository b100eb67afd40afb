"""The texts to mask for a secret header, since a service may echo only a part of one."""

import base64
import binascii
import re
from collections.abc import Iterator, Mapping

# A shorter part is taken for a name, such as Mailgun's user "api".
_SHORTEST_PART = 8
_SEPARATORS = re.compile(r"[\s;,\"]+")


def secrets_of(headers: Mapping[str, str]) -> dict[str, str]:
    """Each text that would give a credential away, with the name of its header."""
    return {text: name for name, value in headers.items() for text in _texts_in(value)}


def _texts_in(value: str) -> Iterator[str]:
    scheme, _, credential = value.partition(" ")
    credential = credential.strip()
    # Without its scheme first, so that it gets the plainest marker.
    yield credential if credential and scheme.isalpha() else value
    words = _SEPARATORS.split(credential if scheme.isalpha() else value)
    parts = [word.rstrip("=").partition("=")[2] or word for word in words]
    if scheme.lower() == "basic":
        user, _, password = _decoded(credential).partition(":")
        parts += [user, password]
    yield from (part for part in parts if len(part) >= _SHORTEST_PART)


def _decoded(credential: str) -> str:
    try:
        return base64.b64decode(credential).decode(errors="replace")
    except binascii.Error:
        # Some services take the key after "Basic" as it is.
        return ""
