"""Records as CSV in which no cell can run as a formula."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence

from supervaize.protocol import exact_json
from supervaize.protocol.values import ORDINARY_NUMBER

# With their full-width forms, which some spreadsheets read as the same.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def as_csv(columns: Sequence[str], records: Iterable[Mapping[str, object]]) -> Iterator[str]:
    # The byte-order mark makes Excel read UTF-8.
    yield "\ufeff" + _line(columns)
    for record in records:
        yield _line([_cell(record.get(column)) for column in columns])


def _cell(value: object) -> str:
    is_empty = not (value or exact_json.is_number(value))
    text = "" if is_empty else value if isinstance(value, str) else exact_json.dumps(value)
    risky = text.startswith(("\t", "\r", "\n")) or text.lstrip().startswith(_FORMULA_STARTS)
    # A negative amount is no formula, and must stay a number that can be added up.
    return f"'{text}" if risky and not ORDINARY_NUMBER.fullmatch(text) else text


def _line(cells: Sequence[str]) -> str:
    line = io.StringIO()
    # All quoted, so that a spreadsheet which splits on semicolons cannot start a cell mid-text.
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(cells)
    return line.getvalue()
