"""The credentials inside a secret parameter, since a program may print only one of those.

A name, such as a user's or a project's, is left, or reviewers could not read about it.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from urllib.parse import unquote

# One grammar for a setting in JSON, YAML, a .env file, a connection string or a query.
_SETTING = re.compile(
    r"""
    (?i: (?P<is_no_credential> (?:sort|partition|routing|cache|foreign) [_-]? key )
       | password | passwd | passphrase | pwd | (?<![a-z]) (?:pass|sig)
       | secret | token | key (?:_base)? )
    (?: ["'] \s{0,40} : \s{0,40} | : [ ]{1,40} | [ ]{0,40} = [ ]{0,40} )
    # The value is not consumed, since it may hold further settings.
    (?= (?P<json> " (?: [^"\\] | \\["\\/bfnrt] | \\u(?![dD])[\da-fA-F]{4} ){1,200} " )
      | " (?P<double> [^"]{1,200} ) "
      | ' (?P<single> [^']{1,200} ) '
      | \{ (?P<braced> [^{}"]{1,200} ) \}
      | (?P<bare> [^\s"';] [^\r\n]{0,200} ) )
    """,
    re.VERBOSE | re.ASCII,
)
# Each notation ends a bare value in its own way, so each of these readings is masked.
_ENDS = (
    re.compile(r"""[\s;&,"'}\]<]"""),
    re.compile(r"[\s;]"),
    re.compile(r"\s"),
    re.compile(r""";|[&,\s][\w.-]{1,100}=|"\s{0,40}[,}]| #"""),
)
# What stands before and after a query's setting that has no value.
_IN_QUERY = re.compile(r"(?:[?&]|&amp;)[\w.-]{0,100}\Z")
_NEXT_IN_QUERY = re.compile(r"&(?:[\w.-]{1,100}=|amp;|[a-z]{1,30}(?:&|$))", re.ASCII)
_FLAG = re.compile(r"""(?i:true|false|null|none)(?:["';]?(?:[\s,}]|$)|[;&][\w. -]{1,100}=)""")
_IN_ADDRESS = re.compile(r"://[^/\s:]{0,100}:([^/\s]{1,200})@")
_IN_HEADER = re.compile(
    r"(?i:\bBearer |(?:^|Authorization\W{1,5})(?:Basic|Token) "
    r"|\bBasic (?-i:(?![A-Z]?[a-z]{1,30}\b|(?:[A-Z][a-z]{2,30}|\d{4})[_-])))"
    r"([\w.~+/=-]{8,})"
)
_WORD = re.compile(r"[A-Z]?[a-z_-]{,15}")
_BASE64 = re.compile(r"[A-Za-z\d+/]{40,}={0,2}")
_END_OF_BASE64 = re.compile(r"[A-Za-z\d+/]{16,39}={0,2}")
_BASE64_RUN = re.compile(r"[A-Za-z\d+/]{16,}")
_PATH = re.compile(r"(?:(?:[A-Z]?[a-z]{2,20}|[A-Z]{2,6}|[Vv]\d)(?:/|$)){2,20}")
_TOKEN = re.compile(r"[\w~-]{16,}", re.ASCII)
_UNBROKEN = re.compile(r"[A-Za-z\d]{4,}")


def with_parts(secret: str) -> list[str]:
    """A secret, and then each password, token and line of a key that it holds."""
    placed, words = Counter(_known_by_place(secret)), Counter(re.findall(r"[\w-]+", secret))
    names = {one for one in placed if _WORD.fullmatch(one) and words[one] > placed[one]}
    parts = (*_known_by_look(secret), *(one for one in placed if one not in names))
    return list(dict.fromkeys([secret, *parts]))


def _known_by_place(secret: str) -> Iterator[str]:
    yield from map(unquote, _IN_ADDRESS.findall(secret))
    yield from _IN_HEADER.findall(secret)
    for found in _SETTING.finditer(secret):
        if found["is_no_credential"]:
            continue
        if not (bare := found["bare"]):
            quoted = found["double"] or found["single"] or found["braced"]
            yield quoted or json.loads(found["json"], strict=False)
        elif not (_FLAG.match(bare) or _is_empty_in_query(found)):
            readings = [end.split(bare, 1)[0].strip() for end in _ENDS]
            yield from filter(None, dict.fromkeys([*readings, *map(unquote, readings)]))


def _is_empty_in_query(setting: re.Match[str]) -> bool:
    before = setting.string[max(0, setting.start() - 105) : setting.start()]
    return bool(_IN_QUERY.search(before) and _NEXT_IN_QUERY.match(setting["bare"]))


def _known_by_look(secret: str) -> Iterator[str]:
    for before, word in pairwise(["", *re.sub(r"\\[nr]", " ", secret).split()]):
        is_last_line = _BASE64.fullmatch(before) and _END_OF_BASE64.fullmatch(word)
        if is_last_line or _BASE64.fullmatch(word):
            yield word
        else:
            yield from filter(_looks_random, _TOKEN.findall(word))
            yield from filter(_is_broken_base64, _BASE64_RUN.findall(word))


def _is_broken_base64(run: str) -> bool:
    """Whether it is a token that holds a plus or a slash, and not a path."""
    letters = "".join(filter(str.isalpha, run))
    is_broken = not (run.isalnum() or _PATH.fullmatch(run))
    return is_broken and (_looks_random(run) or _is_jumbled(letters))


def _looks_random(token: str) -> bool:
    """Whether it has one long jumble, or several short ones, as a UUID has."""
    lengths = [len(run) for run in _UNBROKEN.findall(token) if _is_jumbled(run)]
    return max(lengths, default=0) >= 12 or sum(lengths) >= 16


def _is_jumbled(run: str) -> bool:
    """Whether it is neither a number nor words, which may be joined by capitals and numbered."""
    if (letters := run.rstrip("0123456789")).isalpha():
        return not letters.isupper() and sum(map(str.isupper, letters[1:])) * 4 >= len(letters)
    return bool(letters)
