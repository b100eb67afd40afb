"""The credentials inside a secret parameter, since a program may print only one of those."""

import re
from collections.abc import Iterator
from urllib.parse import unquote

_PASSWORD = re.compile(r"://[^/@\s:]*:([^/\s]+)@|\b(?:password|pwd)=([^\s;&]+)", re.I)
# Long enough that no word is taken for a key, such as "service_account" in a key file.
_TOKEN = re.compile(r"[\w+/~-]{16,}", re.A)
_LINE_BREAK = re.compile(r"\\[nr]")


def with_parts(secret: str) -> Iterator[str]:
    """A secret, and then each password, token and line of a key that it holds."""
    yield secret
    yield from (unquote("".join(found)) for found in _PASSWORD.findall(secret))
    for token in _TOKEN.findall(_LINE_BREAK.sub(" ", secret)):
        has_both_cases = token not in (token.lower(), token.upper())
        if not token.startswith("//") and (has_both_cases or any(map(str.isdigit, token))):
            yield token
