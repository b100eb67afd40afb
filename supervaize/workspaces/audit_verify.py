"""`audit verify`, which an auditor runs with no settings, data folder or database."""

import codecs
from argparse import ArgumentParser
from pathlib import Path

from supervaize.protocol.errors import Invalid
from supervaize.workspaces import audit_file


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("--public-key", metavar="KEY", help="from `supervaize audit key`")


def verify_file(name: str, public_key: str | None) -> str:
    path = Path(name)
    try:
        with path.open("rb") as file:
            # PowerShell's `>` writes UTF-16.
            wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        with path.open(encoding="utf-16" if wide else "utf-8-sig", errors="replace") as lines:
            verified = audit_file.verify(lines, public_key)
    except OSError as error:
        raise Invalid(f"{name} cannot be read: {error.strerror}.") from None
    summary = (
        f"Intact: {verified.events} events of workspace {verified.workspace!r}, "
        f"exported {verified.exported_at!r}, signed by {verified.public_key}."
    )
    return summary if public_key else f"{summary} Pass --public-key to check whose key that is."
