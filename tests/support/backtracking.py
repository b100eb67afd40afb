"""Counting the steps that a backtracking engine, such as Python's, takes on hostile texts.

Counting is exact where timing is not, so a test can tell linear from quadratic on a short text.
"""

import re
from functools import cache
from re import _parser

_SAMPLES = "a0 -.,:|<>[]{}()*\\\n/_%+A\u00e9\u0301"
_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}


def grows_faster_than_its_input(pattern, *, anchored):
    """A text on which four times the length takes far more than four times the steps, if any."""
    tree = _parser.parse(pattern.pattern, pattern.flags)
    for start, repeated in sorted(set(_hostile(tree, ""))):
        short, long = (
            _Run(pattern, f"{start}{repeated * count}\x00").steps_for(tree, anchored)
            for count in (12, 48)
        )
        if long > 7 * short:
            return f"{start!r} + {repeated!r} * n"
    return None


def _hostile(tree, before):
    """For each unbounded repeat: a way to reach it, and something to repeat there."""
    for place, (op, given) in enumerate(tree):
        start = before + _sample(tree[:place])
        if op.name.endswith("REPEAT") and given[1] is _parser.MAXREPEAT:
            for body in _samples(given[2]):
                yield from ((start, body), ("", start + body), ("", start or body))
                yield start, body + _sample(tree[place + 1 : place + 2])
        for part in _parts(op, given):
            yield from _hostile(part, start)


def _parts(op, given):
    if op.name == "BRANCH":
        return given[1]
    holds_one = op.name.endswith("REPEAT") or op.name in ("SUBPATTERN", "ASSERT", "ASSERT_NOT")
    return [given[-1]] if holds_one else []


def _samples(tree):
    op, given = tree[0]
    if len(tree) == 1 and (parts := _parts(op, given)):
        return [text for part in parts if part for text in _samples(part)]
    return [char for char in _SAMPLES if len(tree) == 1 and _takes(op, given, char)] or [
        _sample(tree, at_least=1)
    ]


def _sample(tree, at_least=0):
    text = ""
    for op, given in tree:
        if op.name == "LITERAL":
            text += chr(given)
        elif op.name.endswith("REPEAT"):
            text += _sample(given[2], at_least) * max(given[0], at_least)
        elif op.name in ("BRANCH", "SUBPATTERN"):
            text += _sample(_parts(op, given)[0], at_least)
        elif op.name in ("IN", "ANY", "NOT_LITERAL"):
            members = given if op.name == "IN" else ()
            own = [chr(low[0]) for kind, low in members if kind.name == "RANGE"]
            text += next((char for char in (*_SAMPLES, *own) if _takes(op, given, char)), "")
    return text


def _takes(op, given, char):
    match op.name:
        case "LITERAL" | "NOT_LITERAL":
            return (ord(char) == given) == (op.name == "LITERAL")
        case "RANGE":
            return given[0] <= ord(char) <= given[1]
        case "CATEGORY":
            return _is_in_category(given.name, char)
        case "IN":
            return any(_takes(*item, char) for item in given) != (given[0][0].name == "NEGATE")
    return op.name == "ANY"


@cache
def _is_in_category(name, char):
    return bool(re.match(_CATEGORIES[name.rpartition("_")[2]], char)) != ("NOT" in name)


class _Run:
    def __init__(self, pattern, text):
        self.text, self.steps = text, 0
        self.is_multiline = bool(pattern.flags & re.MULTILINE)

    def steps_for(self, tree, anchored):
        if anchored:
            any(end == len(self.text) for end in self.ends(list(tree), 0))
        start = 0
        while not anchored and start < len(self.text):
            start = max(next(self.ends(list(tree), start), 0), start + 1)
        return self.steps

    def ends(self, items, at):
        """Each place where a match from `at` can end, in the order in which they are tried."""
        self.steps += 1
        assert self.steps < 500_000, f"It takes exponential time on {self.text!r}."
        if not items:
            yield at
            return
        for end in self._ends_of(*items[0], at):
            yield from self.ends(items[1:], end)

    def _ends_of(self, op, given, at):
        if op.name == "POSSESSIVE_REPEAT":
            yield from [*self._repeats(*given, at, is_lazy=False)][:1]
        elif op.name.endswith("REPEAT"):
            yield from self._repeats(*given, at, is_lazy=op.name == "MIN_REPEAT")
        elif op.name in ("ASSERT", "ASSERT_NOT"):
            start = at - given[1].getwidth()[0] if given[0] < 0 else at
            holds = start >= 0 and next(self.ends(list(given[1]), start), None) is not None
            yield from [at] * (holds == (op.name == "ASSERT"))
        elif op.name == "AT":
            yield from [at] * self._is_at(given.name, at)
        elif parts := _parts(op, given):
            for part in parts:
                yield from self.ends(list(part), at)
        else:
            assert op.name in ("LITERAL", "NOT_LITERAL", "IN", "ANY"), op
            yield from [at + 1] * (at < len(self.text) and _takes(op, given, self.text[at]))

    def _repeats(self, least, most, body, at, *, is_lazy):
        yield from [at] * (is_lazy and least <= 0)
        for end in self.ends(list(body), at) if most else ():
            if end > at or least > 0:
                yield from self._repeats(least - 1, most - 1, body, end, is_lazy=is_lazy)
        yield from [at] * (not is_lazy and least <= 0)

    def _is_at(self, name, at):
        before, after = self.text[max(at - 1, 0) : at], self.text[at : at + 1]
        if "BOUNDARY" in name:
            return (before.isalnum() != after.isalnum()) != ("NON" in name)
        beside = before if "BEGINNING" in name else after
        return not beside or (self.is_multiline and beside == "\n")
