"""The texts to mask for a secret header, since a service may echo only a part of one."""

import base64
import binascii
import re
from collections.abc import Iterator, Mapping

from supervaize.workspaces.masking import Mask

# A shorter part is taken for a name, such as Mailgun's user "api".
_SHORTEST_PART = 8
_LONGEST_SCHEME = len("Negotiate")
_SEPARATORS = re.compile(r"[\s;:,\"]+")


def secrets_of(headers: Mapping[str, str]) -> dict[str, str]:
    """Each text that would give a credential away, with the name of its header."""
    return {text: name for name, value in headers.items() for text in _texts_in(value)}


def can_be_masked(value: str) -> bool:
    credential = next(_texts_in(value))
    return bool(Mask({credential: "secret"})(credential) != credential)


def _texts_in(value: str) -> Iterator[str]:
    """The credential without its scheme, and then each of its longer parts."""
    scheme, _, rest = value.partition(" ")
    credential = (
        rest.strip() if rest and scheme.isalpha() and len(scheme) <= _LONGEST_SCHEME else value
    )
    yield credential
    parts = [word.rstrip("=").partition("=")[2] or word for word in _SEPARATORS.split(credential)]
    if scheme.lower() == "basic":
        parts += _decoded(credential).split(":", 1)
    yield from (part for part in parts if len(part) >= _SHORTEST_PART)


def _decoded(credential: str) -> str:
    try:
        return base64.b64decode(credential).decode(errors="replace")
    except binascii.Error:
        # Some services take the key after "Basic" as it is.
        return ""
