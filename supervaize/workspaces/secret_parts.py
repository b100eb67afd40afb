"""The credentials inside a secret parameter, since a program may print only one of those.

A name, such as a user's or a project's, is left, or reviewers could not read about it.
"""

import re
from collections import Counter
from collections.abc import Iterator
from urllib.parse import unquote

_NAME = r"(\w{0,30}(?:password|pwd|secret|token|key))"
_IN_ADDRESS = re.compile(r"://[^/@\s:]{0,100}:([^/\s]{1,200})@")
_AFTER_SCHEME = re.compile(r"\b(?:Bearer|Basic) ([\w.~+/=-]{8,})", re.IGNORECASE)
_IN_QUERY = re.compile(rf"[?&]{_NAME}=([^\s&]{{1,200}})", re.IGNORECASE)
_IN_JSON = re.compile(rf'{_NAME}"\s{{0,40}}:\s{{0,40}}"([^"\\]{{1,200}})"', re.IGNORECASE)
_AS_SETTING = re.compile(rf"(?<![?&\w]){_NAME}=([^\s;]{{1,200}})", re.IGNORECASE)
# As in `sort_key`, whose value may be no credential.
_ANY_KEY = re.compile(r"(?<!api)(?<!api_)(?<!secret_)(?<!access_)key$", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]?[a-z_-]{,15}")
_BASE64 = re.compile(r"[A-Za-z\d+/]{40,}={0,2}")
_TOKEN = re.compile(r"[\w~-]{16,}", re.ASCII)
_UNBROKEN = re.compile(r"[A-Za-z\d]{4,}")


def with_parts(secret: str) -> list[str]:
    """A secret, and then each password, token and line of a key that it holds."""
    placed, words = Counter(_known_by_place(secret)), Counter(re.findall(r"[\w-]+", secret))
    names = {one for one in placed if _WORD.fullmatch(one) and words[one] > placed[one]}
    parts = (*(one for one in placed if one not in names), *_known_by_look(secret))
    return list(dict.fromkeys([secret, *parts]))


def _known_by_place(secret: str) -> Iterator[str]:
    yield from map(unquote, _IN_ADDRESS.findall(secret))
    yield from _AFTER_SCHEME.findall(secret)
    named = [(name, unquote(value)) for name, value in _IN_QUERY.findall(secret)]
    for name, value in (*named, *_IN_JSON.findall(secret), *_AS_SETTING.findall(secret)):
        if not (_ANY_KEY.search(name) and _WORD.fullmatch(value)):
            yield value


def _known_by_look(secret: str) -> Iterator[str]:
    for word in re.sub(r"\\[nr]", " ", secret).split():
        if _BASE64.fullmatch(word):
            yield word
        else:
            yield from filter(_looks_random, (*_BASE64.findall(word), *_TOKEN.findall(word)))


def _looks_random(token: str) -> bool:
    """Whether it has one long jumble, or several short ones, as a UUID has."""
    lengths = [len(run) for run in _UNBROKEN.findall(token) if _is_jumbled(run)]
    return max(lengths, default=0) >= 12 or sum(lengths) >= 16


def _is_jumbled(run: str) -> bool:
    if run.isalpha():
        # Words that are joined by their capitals have fewer.
        return not run.isupper() and sum(map(str.isupper, run[1:])) * 4 >= len(run)
    return not run.isdigit()
