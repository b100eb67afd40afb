"""When two texts differ only in spelling: in case, Unicode form, invisibles, spacing or hyphens.

Whether such texts name one thing is for the agent's bank to say, so a policy never takes them for
the same, nor for different.
"""

import unicodedata
from functools import lru_cache
from itertools import groupby

from supervaize.workspaces import hidden_characters

# The minus sign and the hyphen bullet, which Unicode does not class as dashes.
_HYPHEN_LIKE = "\u2212\u2043"


def loosely(text: str) -> str:
    """The one form of all texts that differ from this one only in spelling."""
    return folded(text).replace("-", "")


def folded(text: str) -> str:
    """A text with no case, spacing or invisibles. Dashes stay, so a number keeps its sign."""
    # A character at a time, since normalising a long run of accents takes quadratic time.
    text = "".join(map(_fold, text))
    if text.isascii():
        return text
    runs = groupby(text, key=lambda char: unicodedata.combining(char) > 0)
    ordered = "".join("".join(sorted(run, key=unicodedata.combining)) for _, run in runs)
    # Turkish writes the capital of i with its dot.
    return ordered.replace("i\u0307", "i")


@lru_cache(maxsize=4096)
def _fold(char: str) -> str:
    cased = unicodedata.normalize("NFKD", char).upper().casefold()
    return "".join(
        "-" if part in _HYPHEN_LIKE or unicodedata.category(part) == "Pd" else part
        for part in unicodedata.normalize("NFKD", cased)
        if not (part.isspace() or hidden_characters.is_invisible(part))
    )
