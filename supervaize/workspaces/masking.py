"""Hiding secret parameters and secret headers in what people are shown or sent.

What an agent reports is stored as it came, since the agent may need it back exactly. It is masked
on its way to a person, and on its way into the audit trail.
"""

import base64
import copy
import html
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from supervaize.db import encryption
from supervaize.protocol import exact_json
from supervaize.protocol.errors import Invalid
from supervaize.protocol.policies import Effect, Operator
from supervaize.protocol.statuses import EntityStatus, RequestStatus
from supervaize.protocol.values import BETWEEN_WORDS, CUT

_SHORTEST = 4
# A shorter secret is masked only where it stands alone, or "2026" would spoil every date.
_SHORTEST_INSIDE_WORDS = 8
# A value that is only a short number is left, or an amount could vanish from the audit trail.
_MAY_BE_AMOUNT = re.compile(r"-?\d{1,7}(\.\d+)?")
_WORD_START = r"(?:(?<![\w-])(?<!\w\.)|(?<=%[0-9A-Fa-f]{2}))"
_WORD_END = r"(?![\w-]|\.\w)"
# An ASCII character as JSON, a URL or HTML escapes it.
_ESCAPE = re.compile(
    r"(?:\\{1,4}u00|%(?:25)?)([2-7][\da-f])|&#x0{0,6}([2-7][\da-f]);|&#0{0,6}(\d{2,3});", re.I
)
_SHORTEST_BASE64 = 6
_BASE64_VARIANTS = str.maketrans({"+": "(?:[+-]|%2[Bb])", "/": r"(?:\\?/|_|%2[Ff])"})
# In our own records, these keys hold what we know, and not what somebody wrote.
_FACTS = re.compile(
    r".*_(id|at|sha256)|agent|slug|workspace|code|kind|status|role|method|transport|step_type"
    r"|scheduled_status|redemption|source|authentication|sha256|review_url|username|voter"
    r"|on_behalf_of|(decided|approved|settled|frozen)_by|withdrawn"
)
_RECORDS = ("results", "steps", "votes", "requirements", "outcome", "error")
# We write these inside payloads and rules too, where only their value tells them apart.
_STATED = ("decision", "status", "effect", "operator")
_OUR_WORDS = {*RequestStatus, *EntityStatus, *Effect, *Operator, "succeeded"}


class Mask:
    """Replaces each secret, in its usual encodings, with its parameter's name in brackets."""

    def __init__(self, names_by_secret: Mapping[str, str]) -> None:
        # Each secret has a marker of its own, so that what is sent back names only one.
        uses: Counter[str] = Counter()
        markers = {}
        for secret, name in names_by_secret.items():
            if len(secret) >= _SHORTEST:
                uses[name] += 1
                markers[secret] = f"[{name}]" if uses[name] == 1 else f"[{name} {uses[name]}]"
        # The longest first, since one secret may begin with another.
        secrets = sorted(markers, key=len, reverse=True)
        self.markers = [markers[secret] for secret in secrets]
        self._pattern = re.compile("|".join(f"({_spellings(secret)})" for secret in secrets))
        self._secrets = secrets

    def __call__(self, value: Any) -> Any:
        """Mask a text, or each text and number in a JSON value."""
        if not self.markers:
            return value
        if isinstance(value, dict):
            members: dict[Any, Any] = {}
            for key, item in value.items():
                name = self(key)
                # Two spellings of one secret must not hide each other's values.
                while name in members:
                    name = f"{name}'"
                members |= {key: item} if is_our_word(key, item) else {name: self(item)}
            return members
        if isinstance(value, list | tuple):
            return [self(item) for item in value]
        if not (isinstance(value, str) or exact_json.is_number(value)):
            return value
        text = str(value)
        if _MAY_BE_AMOUNT.fullmatch(text):
            return value
        hidden = self._hide(text)
        # The pattern has only the usual escapes. Some writers escape letters too, or pad with 0.
        plain = _ESCAPE.sub(_unescaped, hidden)
        if plain != hidden and (found := self._hide(plain)) != plain:
            hidden = found
        for secret, marker in zip(self._secrets, self.markers, strict=True) if CUT in text else ():
            for piece, before, after in _cut_pieces(secret):
                hidden = hidden.replace(f"{before}{piece}{after}", f"{before}{marker}{after}")
        return value if hidden == text else hidden

    def _hide(self, text: str) -> str:
        return self._pattern.sub(lambda found: self.markers[(found.lastindex or 1) - 1], text)

    def cut(self, text: str, length: int) -> str:
        """A text of at most this length. A longer one is masked first, so no half secret stays."""
        return text if len(text) <= length else str(self(text))[:length]

    def blanking(self) -> "Mask":
        """The same mask with a space for each marker, which no search could match."""
        blank = copy.copy(self)
        blank.markers = [" "] * len(self.markers)
        return blank

    def holds_marker(self, value: Any) -> bool:
        return any(marker in exact_json.dumps(value) for marker in self.markers)

    def restore(self, sent: Any, original: Any) -> Any:
        """A value that a person sent back, with the original wherever they left it masked."""
        if exact_json.same(sent, self(original)):
            return original
        if isinstance(sent, dict) and isinstance(original, dict):
            return {key: self.restore(item, original.get(key)) for key, item in sent.items()}
        if isinstance(sent, list) and isinstance(original, list):
            return self._restore_rows(sent, original)
        return sent

    def unmasked(self, sent: Any, original: Any) -> Any:
        """Put back the secrets in a value that is to be stored. A leftover marker is refused."""
        restored = self.restore(sent, original)
        if self.holds_marker(restored) and not self.holds_marker(original):
            raise Invalid("This holds the name of a hidden secret in place of its value.")
        return restored

    def _restore_rows(self, sent: list[Any], original: list[Any]) -> list[Any]:
        """Know a row by how it was shown, and by its place only if none was added or removed."""
        by_shown = defaultdict(list)
        for row in original:
            by_shown[exact_json.fingerprint(self(row))].append(row)
        restored = []
        for place, row in enumerate(sent):
            alike = by_shown.get(exact_json.fingerprint(row), [])
            if alike and all(exact_json.same(other, alike[0]) for other in alike):
                row = alike[0]
            elif len(sent) == len(original):
                row = self.restore(row, original[place])
            restored.append(row)
        return restored

    def record(self, record: Any) -> Any:
        """Mask one of our records, or a list of them, apart from its keys and our own facts."""
        if not self.markers or not isinstance(record, dict | list):
            return self(record)
        if isinstance(record, list):
            return [self.record(item) for item in record]
        return {key: self._of_record(key, value) for key, value in record.items()}

    def _of_record(self, key: str, value: Any) -> Any:
        if key in _RECORDS:
            return self.record(value)
        return value if _FACTS.fullmatch(key) or is_our_word(key, value) else self(value)


class _Everything(Mask):
    """Hides all that was written, for when the secrets cannot be read."""

    def __init__(self) -> None:
        super().__init__({})
        self.markers = ["[hidden]"]

    def __call__(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self(item) for key, item in value.items()}
        return self.markers[0] if value and isinstance(value, str | list) else value


NOTHING, EVERYTHING = Mask({}), _Everything()
_applied: ContextVar[Mask] = ContextVar("mask")


@lru_cache(maxsize=256)
def mask_of(encrypted_secrets: str) -> Mask:
    """Raises Undecryptable under the wrong secret key, so that nothing is shown unmasked."""
    return Mask(secrets_in(encrypted_secrets))


def secrets_in(encrypted_secrets: str) -> dict[str, str]:
    return exact_json.loads(encryption.decrypt(encrypted_secrets)) if encrypted_secrets else {}


@contextmanager
def applied(mask: Mask) -> Iterator[None]:
    """Have `masked` use this mask, while something is drawn for a person."""
    token = _applied.set(mask)
    try:
        yield
    finally:
        _applied.reset(token)


def current() -> Mask:
    """The applied mask. With none, it raises LookupError, so that a page fails and cannot leak."""
    return _applied.get()


def masked(value: Any) -> Any:
    return current()(value)


def is_our_word(key: object, value: object) -> bool:
    """Whether a member of some JSON is a status or a decision, in the words that we use."""
    return key in _STATED and isinstance(value, str) and value in _OUR_WORDS


def _unescaped(found: re.Match[str]) -> str:
    return chr(int(found[3]) if found[3] else int(found[1] or found[2], 16))


def _cut_pieces(secret: str) -> Iterator[tuple[str, str, str]]:
    """What `abridged` can leave of a secret with several words, longest first, with the cuts."""
    for form in dict.fromkeys((secret, json.dumps(secret)[1:-1], repr(secret)[1:-1])):
        gaps = [at for at, char in enumerate(form) if char in BETWEEN_WORDS]
        yield from ((form[:at], "", CUT) for at in reversed(gaps) if at >= _SHORTEST)
        yield from ((form[at + 1 :], CUT, "") for at in gaps if len(form) - at > _SHORTEST)


def _spellings(secret: str) -> str:
    written = "".join(map(_character, secret))
    encoded = [part.translate(_BASE64_VARIANTS) for part in _in_base64(secret.encode())]
    if len(secret) < _SHORTEST_INSIDE_WORDS:
        return "|".join([f"{_WORD_START}{written}{_WORD_END}", *encoded])
    return "|".join([written, *encoded, f"(?i:{secret.encode().hex()})"])


def _character(char: str) -> str:
    """A pattern for one character: plain, or escaped for a URL, JSON, a repr or HTML."""
    if char.isascii() and char.isalnum():
        return char
    in_strings = {char, ascii(char)[1:-1], repr(char.encode())[2:-1], json.dumps(char)[1:-1]}
    plain = {*in_strings, *(text.replace("\\", "\\\\") for text in in_strings)}
    plain |= {json.dumps(text)[1:-1] for text in in_strings}
    plain |= {f"\\{char}", html.escape(char), f"&#{ord(char)};", f"&#x{ord(char):x};"}
    plain |= {f"\\u{ord(char):04x}", *(("+", "%2B") if char == " " else ())}
    in_url = "".join(f"%(?:25)?{byte:02x}" for byte in char.encode())
    escaped = sorted(plain - {char}, key=lambda text: (-len(text), text))
    return f"(?:(?i:{'|'.join([in_url, *map(re.escape, escaped)])})|{re.escape(char)})"


def _in_base64(secret: bytes) -> Iterator[str]:
    """The part of a Base64 text that the secret alone fixes, wherever in it the secret starts."""
    for before, mixed in enumerate((0, 2, 3)):
        part = base64.b64encode(bytes(before) + secret).decode()
        part = part[mixed : (before + len(secret)) * 4 // 3]
        if len(part) >= _SHORTEST_BASE64:
            yield part
