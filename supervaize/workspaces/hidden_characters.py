"""Characters with which a text can look other than it is."""

import re
import unicodedata

_NOT_PLAIN = re.compile(r"[^\t\n\r\x20-\x7e]+")
_REGIONAL_FLAG = re.compile("\U0001f3f4[\U000e0061-\U000e007a]{4,6}\U000e007f")
# Letters and marks by category, which draw nothing.
_BLANKS = frozenset("\u034f\u115f\u1160\u17b4\u17b5\u180b\u180c\u180d\u180f\u2800\u3164\uffa0")
_JOINERS = "\u200c\u200d"


def marked(text: str) -> str:
    """The text with a marker for each character that hides or reorders."""
    return _NOT_PLAIN.sub(_reveal_run, text)


def is_invisible(char: str) -> bool:
    """Whether a character draws nothing of its own."""
    is_format = unicodedata.category(char) in ("Cc", "Cf", "Zl", "Zp")
    return is_format or char in _BLANKS or _is_variation_selector(char)


def _reveal_run(match: re.Match[str]) -> str:
    run = match[0]
    in_flags = {at for flag in _REGIONAL_FLAG.finditer(run) for at in range(*flag.span())}
    return "".join(
        f"⟦U+{ord(char):04X}⟧" if at not in in_flags and _hides(run, at) else char
        for at, char in enumerate(run)
    )


def _hides(run: str, at: int) -> bool:
    char = run[at]
    if char in _JOINERS:
        # Emoji sequences, and Arabic and Indic scripts, need them between two of their own.
        neighbours = run[max(at - 1, 0) : at] + run[at + 1 : at + 2]
        return len(neighbours) < 2 or any(c < "\u0600" or c in _JOINERS for c in neighbours)
    if _is_variation_selector(char):
        keycap = run[at + 1 : at + 2] == "\u20e3"
        return not keycap and (at == 0 or unicodedata.category(run[at - 1]) == "Mn")
    return is_invisible(char)


def _is_variation_selector(char: str) -> bool:
    return "\ufe00" <= char <= "\ufe0f" or "\U000e0100" <= char <= "\U000e01ef"
