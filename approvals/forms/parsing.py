"""Reading numbers, dates and times as people type them. What could mean two things is refused."""

import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from typing import TypeVar

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from supervaize.protocol.values import PLAIN_NUMBER

# The minus sign, full-width punctuation, and the spaces and apostrophes that group digits.
_PLAINER = str.maketrans("\u2212\uff0d\uff0c\uff0e\u00a0\u202f\u2009\u2019'", "--,.     ")
_TWO_READINGS = re.compile(r"[+-]?0*[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = (
    re.compile(r"([+-]?[1-9]\d{0,2}(?:,\d{3})+)(?:\.(\d*))?"),
    re.compile(r"([+-]?[1-9]\d?(?:,\d{2})+,\d{3})(?:\.(\d*))?"),
    re.compile(r"([+-]?[1-9]\d{0,2}(?:\.\d{3})+)(?:,(\d*))?"),
    re.compile(r"([+-]?[1-9]\d{0,2}(?: \d{3})+)(?:[.,](\d*))?"),
    re.compile(r"([+-]?\d+),(\d+)"),
)
_CURRENCY_CODE = re.compile(r"^[A-Za-z]{3}(?![A-Za-z])|(?<![A-Za-z])[A-Za-z]{3}$")
_SIGNS = {
    **{"€": "EUR", "£": "GBP", "₹": "INR", "₩": "KRW", "₪": "ILS", "₺": "TRY", "₴": "UAH"},
    **{"₫": "VND", "₦": "NGN", "₱": "PHP", "₽": "RUB", "฿": "THB", "zł": "PLN", "Kč": "CZK"},
    **{"US$": "USD", "R$": "BRL", "A$": "AUD", "C$": "CAD", "NZ$": "NZD", "HK$": "HKD"},
}
_SHARED_SIGNS = {
    "$": "ARS AUD CAD CLP COP HKD MXN NZD SGD TWD USD",
    "¥": "CNY JPY",
    "kr": "DKK ISK NOK SEK",
}
_ANY_SIGN = "|".join(map(re.escape, [*_SIGNS, *_SHARED_SIGNS]))
_SIGN = re.compile(f"(?:^|(?<=^[+-]))(?:{_ANY_SIGN})(?![A-Za-z])|(?<![A-Za-z])(?:{_ANY_SIGN})$")
_Day = TypeVar("_Day", bound=date)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)")
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)[-/.](\d{4})")
_NAMED_MONTH = ("%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y")
_CLOCK = re.compile(r"(\d\d?)(?::(\d\d)(?::(\d\d)(\.\d{1,6})?)?)? ?(?:([ap])\.?m\.?)?", re.I)
_DATE_AND_CLOCK = re.compile(r"(.+?),?[ T](\d\d?:\d\d.*?) ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?", re.I)


def read_typed_number(typed: str, *, whole: bool = False, places: int | None = None) -> Decimal:
    """Read a number that a person typed into a field whose values have `places` decimal places.

    Much of Europe writes fifty thousand as 50.000, so only a field with three places takes that.
    """
    text = _plain(typed)
    if (found := _TWO_READINGS.fullmatch(text)) and not (
        found[1] == "," if whole else places == 3 and found[1] == "."
    ):
        raise _two_readings(text, found[1], dot_is_clear=whole or places == 3)
    number = read_number(text, whole=whole)
    if whole and int(number.as_tuple().exponent) < 0:
        raise ValidationError(
            _(
                "Enter a whole number, with no decimal places. "
                "This field counts whole units, which may be cents."
            )
        )
    return number


def without_currency(typed: str, currency: str) -> str:
    """An amount without its own currency's code or sign, which may stand before or after it."""
    number, code = split_currency(typed, currency)
    if code and code != currency:
        raise ValidationError(_("This amount is not in %s. Type only the number.") % code)
    return number


def split_currency(typed: str, expected: str = "") -> tuple[str, str]:
    """The number in a typed amount, and its currency's code if it names one.

    A sign that several currencies share stands for the expected one, or else stays a sign.
    """
    text = _plain(typed)
    found = _SIGN.search(text) or _CURRENCY_CODE.search(text)
    if not found:
        return text, ""
    number = f"{text[: found.start()]}{text[found.end() :].lstrip()}".strip()
    if sharing := _SHARED_SIGNS.get(found[0]):
        return number, expected if expected in sharing.split() else found[0]
    return number, _SIGNS.get(found[0], found[0].upper())


def with_full_year(day: _Day) -> _Day:
    if day.year < 1000:
        raise ValidationError(_("Enter the year in full, such as 2027."))
    return day


def read_number(typed: str, *, whole: bool = False) -> Decimal:
    """Read a number from text. As in JSON, a dot in a fraction is its decimal point."""
    text = _plain(typed)
    if (found := _TWO_READINGS.fullmatch(text)) and found[1] == ("." if whole else ","):
        raise _two_readings(text, found[1], dot_is_clear=True)
    if PLAIN_NUMBER.fullmatch(text):
        return Decimal(text)
    for grouping in _GROUPED:
        if found := grouping.fullmatch(text):
            return Decimal(f"{re.sub('[ ,.]', '', found[1])}.{found[2] or ''}")
    example = "1234" if whole else "1234.50"
    raise ValidationError(
        _("Enter a number, such as %(example)s, with no currency or unit."),
        params={"example": example},
    )


def read_date(typed: str) -> date:
    text = _plain(typed)
    with suppress(ValueError):
        if found := _YEAR_FIRST.fullmatch(text):
            return date(*map(int, found.groups()))
        if found := _YEAR_LAST.fullmatch(text):
            first, second, year = map(int, found.groups())
            if first == second or max(first, second) > 12:
                return date(year, min(first, second), max(first, second))
            raise ValidationError(
                _("%(typed)s could mean two days. Write %(one)s or %(other)s (year-month-day)."),
                params={
                    "typed": text,
                    "one": date(year, first, second).isoformat(),
                    "other": date(year, second, first).isoformat(),
                },
            )
    for pattern in _NAMED_MONTH:
        with suppress(ValueError):
            return datetime.strptime(text.replace(",", ""), pattern).date()  # noqa: DTZ007
    raise ValidationError(_("Enter a real date as year-month-day, such as 2027-03-04."))


def read_clock(typed: str) -> time:
    found = _CLOCK.fullmatch(_plain(typed))
    if found and (found[2] or found[5]) and (not found[5] or 1 <= int(found[1]) <= 12):
        hour, minute, second = (int(part or 0) for part in found.groups()[:3])
        if found[5]:
            hour = hour % 12 + (12 if found[5].lower() == "p" else 0)
        with suppress(ValueError):
            return time(hour, minute, second, int(Decimal(found[4] or 0) * 1_000_000))
    raise ValidationError(_("Enter a time of day, such as 14:30."))


def read_moment(typed: str) -> datetime:
    """Read a date with its time of day. It is naive if no offset was typed."""
    found = _DATE_AND_CLOCK.fullmatch(_plain(typed)) if len(typed) < 100 else None
    if found:
        day, clock = read_date(found[1]), read_clock(found[2])
        offset = (found[3] or "").upper().replace("UTC", "Z")
        if 1 < day.year < 9999:
            with suppress(ValueError):
                return datetime.fromisoformat(f"{day.isoformat()}T{clock.isoformat()}{offset}")
    raise ValidationError(_("Enter a date and a time, such as 2027-03-04 14:30."))


def _two_readings(text: str, separator: str, *, dot_is_clear: bool) -> ValidationError:
    small = text.replace(separator, ".").rstrip("0").rstrip(".")
    if not dot_is_clear and _TWO_READINGS.fullmatch(small):
        small += "0"
    return ValidationError(
        _("%(typed)s could mean two things. Write %(large)s or %(small)s."),
        params={"typed": text, "large": text.replace(separator, ""), "small": small},
    )


def _plain(typed: str) -> str:
    text = typed.translate(_PLAINER).strip()
    return text if text.isascii() else "".join(str(unicodedata.decimal(c, c)) for c in text)
