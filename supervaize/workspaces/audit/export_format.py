"""The format of an audit export, and its verification. Needs neither Django nor a database."""

import base64
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from supervaize.protocol import exact_json
from supervaize.protocol.errors import Invalid
from supervaize.workspaces.audit import facts, hashing
from supervaize.workspaces.audit.hashing import Line

FORMAT = "supervaize-audit/2"
_FORMATS = ("supervaize-audit/1", FORMAT)
_KEYS = {
    *("sequence", "workspace", "at", "actor", "event", "subject", "details"),
    "previous_hash",
    "hash",
}
FIRST_PREVIOUS_HASH = "0" * 64


@dataclass(frozen=True)
class Verified:
    workspace: str
    events: int
    exported_at: str
    public_key: str
    last_hash: str
    first_sequence: int = 1
    # The period, if it is an export of one.
    since: str | None = None
    until: str | None = None
    erased: int = 0
    # The hash of the event before its first.
    previous_hash: str = FIRST_PREVIOUS_HASH

    @property
    def last_sequence(self) -> int:
        return self.first_sequence + self.events - 1


class _Erasures:
    """Checks each event against its hash, and the erased ones against what vouches for them."""

    def __init__(self) -> None:
        self.sequences: list[int] = []
        self._has_salted = False
        self._trimmed: list[str] = []
        # The line's number and digest, of each erased event from before 0.3.0, by its sequence.
        self._unvouched: dict[str, tuple[int, str]] = {}

    def check(self, number: int, row: Line) -> None:
        is_erased, is_salted = "erased" in row, hashing.is_salted(row)
        if not _is_as_hashed(row):
            raise Invalid(f"Line {number}: changed; its content does not match its hash.")
        if self._has_salted and is_erased and not is_salted:
            raise Invalid(f"Line {number}: changed; it is passed off as an older kind of event.")
        self._has_salted |= is_salted
        self.sequences += [row["sequence"]] * is_erased
        if is_erased and not is_salted:
            digest = hashing.digest(row)
            self._unvouched[str(row["sequence"])] = number, digest
            if facts.is_trimmed(row["event"], row["details"]):
                self._trimmed.append(digest)
        elif row["event"] == hashing.VOUCHING and is_salted and not is_erased:
            for sequence, digest in dict(row["details"].get(hashing.VOUCHED, {})).items():
                at, found = self._unvouched.pop(sequence, (0, digest))
                if found != digest:
                    raise Invalid(f"Line {at}: changed; it is not what its erasure left.")
            for sequence, digest in dict(row["details"].get(hashing.TRIMMED, {})).items():
                if self._unvouched.get(sequence, (0, None))[1] == digest:
                    del self._unvouched[sequence]

    def check_seal(self, number: int, sealed: Line) -> None:
        # Or whoever holds an export could take the text out of it, with no key.
        if sealed.get("erased_sha256", hashing.digest([])) != hashing.digest(self.sequences):
            raise Invalid(f"Line {number}: changed; its erased events are not the ones signed.")
        left = list(self._unvouched.values())
        if left and hashing.digest([digest for _, digest in left]) != sealed.get("vouched_later"):
            raise Invalid(f"Line {left[0][0]} or a later one: changed; no erasure vouches for it.")
        # Or a line could be swapped for what an earlier erasure had left of it.
        if sealed.get(hashing.TRIMMED, hashing.digest([])) != hashing.digest(self._trimmed):
            raise Invalid(f"Line {number}: changed; its trimmed events are not the ones signed.")


def public_key_of(key: Ed25519PrivateKey) -> str:
    return key.public_key().public_bytes_raw().hex()


def seal(
    key: Ed25519PrivateKey,
    *,
    workspace: str,
    events: int,
    last_hash: str,
    exported_at: str,
    **part: Any,
) -> dict[str, Any]:
    """The closing line, which vouches for the chain's length and end, and a part's start."""
    line = {
        "seal": FORMAT,
        "workspace": workspace,
        "events": events,
        "last_hash": last_hash,
        "exported_at": exported_at,
        **part,
        "public_key": public_key_of(key),
    }
    signature = key.sign(_compact(line, without="signature"))
    return {**line, "signature": base64.b64encode(signature).decode()}


def verify(lines: Iterable[str], public_key: str | None = None) -> Verified:
    """Check an export, raising `Invalid` that names its first faulty line."""
    rows, erasures, before = read_lines(lines), _Erasures(), None
    first, wanted, last_hash, number = None, 1, FIRST_PREVIOUS_HASH, 0
    for number, row in rows:
        if "seal" in row:
            verified = _check_seal(number, row, public_key)
            _check_ends(number, verified, first, wanted)
            if verified.events and row["last_hash"] != last_hash:
                raise Invalid(f"Line {number}: the chain was rewritten; it is not the one signed.")
            if extra := next(rows, None):
                raise Invalid(f"Line {extra[0]}: added after the signature.")
            erasures.check_seal(number, row)
            return replace(
                verified, erased=len(erasures.sequences), previous_hash=before or row["last_hash"]
            )
        erasures.check(number, row)
        sequence = row["sequence"]
        if first is None:
            # The export of a period starts anywhere. Its seal says where.
            first = wanted = sequence
            before = last_hash = row["previous_hash"] if first > 1 else last_hash
        if sequence < first:
            raise Invalid(f"Line 1: event {sequence} was reordered; this is event {first}.")
        if sequence != wanted:
            moved = any(later.get("sequence") == wanted for _, later in rows)
            fault = "was reordered" if moved else "was removed"
            raise Invalid(f"Line {number}: event {wanted} {fault}; this is event {sequence}.")
        if row.get("previous_hash") != last_hash:
            raise Invalid(f"Line {max(number - 1, 1)}: changed; the next line does not follow it.")
        wanted, last_hash = wanted + 1, row["hash"]
    if not number:
        raise Invalid("The file is empty.")
    raise Invalid(f"The end is cut off: no signature follows line {number}.")


def read_lines(lines: Iterable[str]) -> Iterator[tuple[int, Line]]:
    return ((number, _read(number, line)) for number, line in enumerate(lines, 1) if line.strip())


def _is_as_hashed(row: Line) -> bool:
    is_erased, is_salted = row.get("erased") is True, hashing.is_salted(row)
    own = {"erased"} if is_erased else {"salt", "kept"} if is_salted else set()
    if row.keys() - {"written_sha256"} != _KEYS | own or type(row["sequence"]) is not int:
        return False
    if not (isinstance(row["actor"], str) and isinstance(row["details"], dict)):
        return False
    if is_erased and (
        facts.kept_name(row["actor"]) != row["actor"] or not facts.is_erasable(str(row["event"]))
    ):
        return False
    if is_salted and not is_erased and hashing.written_digest(row) != row["written_sha256"]:
        return False
    return (is_erased and not is_salted) or hashing.event_hash(row) == row["hash"]


def _check_ends(number: int, sealed: Verified, first: int | None, after_last: int) -> None:
    start = sealed.first_sequence
    if first is None:
        first = after_last = start
    if first > start:
        raise Invalid(f"Line 1: event {start} was removed; this is event {first}.")
    if after_last < start + sealed.events:
        raise Invalid(f"Line {number}: event {after_last} was removed; the end is cut off.")
    if (first, after_last) != (start, start + sealed.events):
        raise Invalid(f"Line {number}: the chain was rewritten; it is not the one signed.")


def _compact(line: dict[str, Any], *, without: str) -> bytes:
    return exact_json.dumps({key: line[key] for key in line if key != without}).encode()


def _read(number: int, line: str) -> dict[str, Any]:
    if number == 1 and not line.lstrip().startswith("{"):
        raise Invalid("Line 1: changed, or this is no signed export. A CSV cannot be verified.")
    try:
        row = exact_json.parse(line, depth=None)
    except Invalid as error:
        raise Invalid(f"Line {number}: changed or cut off. {error}") from None
    if not isinstance(row, dict):
        raise Invalid(f"Line {number}: changed; it is not an event.")
    return row


def _check_seal(number: int, row: dict[str, Any], expected_key: str | None) -> Verified:
    if row["seal"] not in _FORMATS:
        raise Invalid(f"Line {number}: the format {row['seal']!r} is not {FORMAT}.")
    if expected_key is not None and expected_key.strip().lower() != row.get("public_key"):
        raise Invalid(f"Line {number}: signed with another key than the one given.")
    try:
        key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(row["public_key"]))
        signature = base64.b64decode(row["signature"], validate=True)
        key.verify(signature, _compact(row, without="signature"))
        part = int(row.get("first_sequence", 1)), row.get("since"), row.get("until")
        signed = row["exported_at"], row["public_key"], row["last_hash"]
        return Verified(row["workspace"], int(row["events"]), *signed, *part)
    except (InvalidSignature, KeyError, TypeError, ValueError):
        raise Invalid(f"Line {number}: changed; the signature does not match.") from None
