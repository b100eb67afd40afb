"""The credentials inside a secret parameter, since a program may print only one of those.

A part that could be an ordinary word or a name is left, or reviewers could not read about it.
"""

import re
from collections.abc import Iterator
from urllib.parse import unquote

_NAMED = r"(?:password|pwd|secret|token|key)"
_PASSWORD = re.compile(
    # In an address, in its query, in JSON, and as a setting.
    rf'://[^/@\s:]*:([^/\s]+)@|[?&]\w{{0,30}}{_NAMED}=([^\s&]+)|{_NAMED}"\s*:\s*"([^"\\]+)"'
    rf"|{_NAMED}=([^\s;]+)",
    re.IGNORECASE,
)
_LINE_OF_A_KEY = re.compile(r"^\s*([A-Za-z\d+/]{40,}=*)\s*$", re.MULTILINE)
_TOKEN = re.compile(r"[\w~-]{16,}", re.ASCII)
_UNBROKEN = re.compile(r"[A-Za-z\d]{12,}")
_WORD = re.compile(r"[A-Z]?[a-z_-]{,15}")


def with_parts(secret: str) -> Iterator[str]:
    """A secret, and then each password, token and line of a key that it holds."""
    yield secret
    for in_address, in_query, *as_written in _PASSWORD.findall(secret):
        password = unquote(in_address + in_query) + "".join(as_written)
        if not _WORD.fullmatch(password):
            yield password
    lines = re.sub(r"\\[nr]", "\n", secret)
    yield from _LINE_OF_A_KEY.findall(lines)
    yield from filter(_looks_random, _TOKEN.findall(_LINE_OF_A_KEY.sub("", lines)))


def _looks_random(token: str) -> bool:
    return any(not (run.isalpha() or run.isdigit()) for run in _UNBROKEN.findall(token))
