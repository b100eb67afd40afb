"""How an audit event is hashed, so that its text can go while the hash stays checkable.

An event from before 0.3.0 was hashed whole. A later one is salted: its hash covers what stays, and
a salted digest of all that was written. Needs no Django.
"""

import hashlib
from typing import Any

from supervaize.protocol import exact_json
from supervaize.workspaces.audit import facts

Line = dict[str, Any]
VOUCHING = "erasure.vouched"
# The key of a vouching event's details, which has each erased line's digest by its sequence.
VOUCHED = "erased_sha256"
# The same, for lines that have lost only a policy's values. A later erasure may change those again.
TRIMMED = "trimmed_sha256"
_WRITTEN = ("salt", "actor", "subject", "details")


def is_salted(line: Line) -> bool:
    return "written_sha256" in line


def digest(value: Any) -> str:
    return hashlib.sha256(exact_json.dumps(value).encode()).hexdigest()


def written_digest(line: Line) -> str:
    return digest({key: line[key] for key in _WRITTEN})


def kept_of(line: Line) -> Any:
    """The subject and the details that outlast erasing; None if nothing of it can be erased."""
    return {key: line[key] for key in ("subject", "details")} if "erased" in line else line["kept"]


def event_hash(line: Line) -> str:
    if not is_salted(line):
        return digest({key: value for key, value in line.items() if key != "hash"})
    covered = {key: line[key] for key in ("sequence", "workspace", "at")}
    covered |= {"actor": facts.kept_name(line["actor"]), "event": line["event"]}
    covered |= {"kept": kept_of(line), "written_sha256": line["written_sha256"]}
    return digest({**covered, "previous_hash": line["previous_hash"]})
