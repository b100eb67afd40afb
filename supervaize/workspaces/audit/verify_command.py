"""`audit verify`, which an auditor runs with no settings, data folder or database."""

import codecs
import re
from argparse import ArgumentParser
from pathlib import Path
from typing import TextIO

from supervaize.protocol.errors import Invalid
from supervaize.workspaces.audit import continuity, export_format

_KEY = re.compile(r"\s*[0-9a-fA-F]{64}\s*")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.add_argument(
        "--public-key", metavar="KEY", help="from `supervaize audit key`, or a file that holds it"
    )
    parser.add_argument("--after", metavar="EARLIER", help="an export that FILE must continue")


def verify_file(name: str, public_key: str | None, after: str | None) -> str:
    try:
        key = None if public_key is None else _read_key(public_key)
        with _open(Path(name)) as lines:
            verified = export_format.verify(lines, key)
        unchecked = _require_continues(Path(after), Path(name), verified) if after else []
    except OSError as error:
        raise Invalid(f"{error.filename} cannot be read: {error.strerror}.") from None
    summary = (
        f"Intact: {verified.events} events of workspace {verified.workspace!r}, "
        f"exported {verified.exported_at!r}, signed by {verified.public_key}."
    )
    if verified.since or verified.until:
        summary += f" It covers from {verified.since or 'the start'} to {verified.until or 'then'}"
        summary += f", and starts at event {verified.first_sequence}." if verified.events else "."
    if verified.erased:
        summary += f" The text of {verified.erased} of its events was erased."
    summary += " It continues the earlier export." if after else ""
    if unchecked:
        summary += (
            f" Erasing added amounts to {len(unchecked)} of those events, the first at event "
            f"{unchecked[0]}. They are not checked: compare them with the earlier arguments."
        )
    return summary if public_key else f"{summary} Pass --public-key to check whose key that is."


def _require_continues(earlier: Path, later: Path, verified: export_format.Verified) -> list[int]:
    with _open(earlier) as lines:
        try:
            first = export_format.verify(lines)
        except Invalid as error:
            raise Invalid(f"The earlier export does not verify. {error}") from None
    with _open(earlier) as earlier_lines, _open(later) as later_lines:
        return continuity.require_continues(first, earlier_lines, verified, later_lines)


def _read_key(given: str) -> str:
    if not _KEY.fullmatch(given) and Path(given).is_file():
        with _open(Path(given)) as file:
            given = file.read(200)
    if not _KEY.fullmatch(given):
        raise Invalid(
            "--public-key takes 64 hexadecimal digits, or an existing file that holds them."
        )
    return given


def _open(path: Path) -> TextIO:
    with path.open("rb") as file:
        # PowerShell's `>` writes UTF-16.
        wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return path.open(encoding="utf-16" if wide else "utf-8-sig", errors="replace")
