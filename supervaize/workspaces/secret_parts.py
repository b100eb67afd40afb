"""The credentials inside a secret parameter, since a program may print only one of those.

A name, such as a user's or a project's, is left, or reviewers could not read about it.
"""

import re
from collections.abc import Iterator
from urllib.parse import unquote

_NAMED = r"(?:password|pwd|secret|token|key)"
_PASSWORD = re.compile(
    # In an address, in its query, in JSON, and as a setting.
    r"://[^/@\s:]{0,100}:([^/\s]{1,200})@"
    rf"|[?&]\w{{0,30}}{_NAMED}=([^\s&]{{1,200}})"
    rf'|{_NAMED}" ?: ?"([^"\\]{{1,200}})"'
    rf"|{_NAMED}=([^\s;]{{1,200}})",
    re.IGNORECASE,
)
_BASE64 = re.compile(r"[A-Za-z\d+/=]+")
_SHORTEST_LINE_OF_A_KEY = 40
_TOKEN = re.compile(r"[\w~-]{16,}", re.ASCII)
_UNBROKEN = re.compile(r"[A-Za-z\d]{12,}")
_WORD = re.compile(r"[A-Z]?[a-z_-]{,15}")


def with_parts(secret: str) -> Iterator[str]:
    """A secret, and then each password, token and line of a key that it holds."""
    yield secret
    passwords = [
        unquote(in_address + in_query) + "".join(as_written)
        for in_address, in_query, *as_written in _PASSWORD.findall(secret)
    ]
    for password in passwords:
        is_also_a_name = secret.count(password) > passwords.count(password)
        if not (is_also_a_name and _WORD.fullmatch(password)):
            yield password
    for word in re.sub(r"\\[nr]", " ", secret).split():
        if len(word) >= _SHORTEST_LINE_OF_A_KEY and _BASE64.fullmatch(word):
            yield word
        else:
            yield from filter(_looks_random, _TOKEN.findall(word))


def _looks_random(token: str) -> bool:
    return any(not (run.isalpha() or run.isdigit()) for run in _UNBROKEN.findall(token))
