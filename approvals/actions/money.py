"""Amounts of money: stored as the agent counts them, and shown and typed in major units."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Context, Decimal
from functools import reduce
from typing import Any, Self

from django.utils.translation import gettext as _
from iso4217 import Currency

from supervaize.protocol import exact_json, limits
from supervaize.protocol.values import PLAIN_NUMBER, abridged, format_number, is_of_usual_size

# Wide enough that neither adding nor moving the decimal point ever rounds.
EXACT = Context(prec=8 * limits.NUMBER_DIGITS)
# Each currency's decimal places, by ISO 4217.
PLACES: dict[str, int] = {
    currency.code: currency.exponent for currency in Currency if currency.exponent is not None
}
THOUSANDS = "\N{NARROW NO-BREAK SPACE}"
# Payment providers disagree with ISO 4217, and with each other, about these minor units.
_DISPUTED = frozenset({"CLP", "CVE", "IDR", "ISK", "MGA", "UGX"})


@dataclass(frozen=True)
class Amount:
    """A number of a currency's major units. With no currency, it is a plain number."""

    number: Decimal
    currency: str = ""

    def __str__(self) -> str:
        padded = _padded(self.number, PLACES.get(self.currency))
        return f"{format_number(padded)} {self.currency}".rstrip()

    @property
    def grouped(self) -> str:
        """The amount for reading. Spaces part the thousands, since a comma or dot is ambiguous."""
        if not is_of_usual_size(self.number):
            return str(self)
        digits = f"{_padded(self.number, PLACES.get(self.currency)):,f}"
        return f"{digits.replace(',', THOUSANDS)} {self.currency}".rstrip()

    @property
    def is_payable(self) -> bool:
        """Whether the amount has no more decimal places than its currency, zeros aside."""
        minor = self.number.scaleb(PLACES[self.currency], EXACT)
        return minor == minor.to_integral_value()


@dataclass(frozen=True)
class Unit:
    """What one amount is counted in."""

    currency: str
    # How many places the stored value's point moves: 2 for cents, and 0 for major units.
    scale: int = 0
    # The decimal places that people write it with.
    places: int | None = None
    in_minor_units: bool = False
    is_known: bool = True

    @classmethod
    def of(cls, currency: Any, marking: Mapping[str, Any]) -> Self:
        """The unit of a value in this currency, whose schema has this `x-money`."""
        code = currency.strip() if isinstance(currency, str) else ""
        exponent = PLACES.get(code.upper()) if code.isascii() else None
        minor_units = marking.get("minor_units")
        if exponent is None and (code or minor_units is True):
            return cls(abridged(code, 20), is_known=False)
        code = code.upper()
        if minor_units is True:
            stated = (marking.get("exponents") or {}).items()
            minor_units = next((n for name, n in stated if name.strip().upper() == code), None)
            if minor_units is None and code in _DISPUTED:
                return cls(code, is_known=False)
            minor_units = exponent if minor_units is None else minor_units
        scale, in_minor_units = int(minor_units or 0), type(minor_units) is int
        places = max(scale, exponent or 0) if code or in_minor_units else None
        return cls(code, scale, places, in_minor_units)

    @property
    def why_unknown(self) -> str:
        if self.currency in _DISPUTED:
            return _("providers count %s differently, and the agent does not say how") % (
                self.currency
            )
        return _("unknown currency %s") % (self.currency or "?")

    def to_major(self, stored: Decimal) -> Decimal:
        """The amount in major units, with at least its currency's decimal places."""
        return _padded(stored.scaleb(-self.scale, EXACT), self.places)

    def to_stored(self, major: Decimal) -> Decimal:
        return major.scaleb(self.scale, EXACT)

    def amount(self, stored: Decimal) -> Amount:
        """The amount that a stored value stands for. In an unknown unit, that is a plain number."""
        return Amount(self.to_major(stored), self.currency) if self.is_known else Amount(stored)

    def note(self, stored: Decimal) -> str:
        """What goes beside the amount: its stored value, or why its unit is unknown."""
        if not self.is_known:
            return _("as stored; %s") % self.why_unknown
        return format_number(stored) if self.scale else ""

    def describe(self, stored: Decimal) -> str:
        amount, note = self.amount(stored).grouped, self.note(stored)
        return f"{amount} ({note})" if note else amount


def as_number(value: Any) -> Decimal | None:
    """The number that a JSON number or a decimal string holds, if it is of a usual size."""
    if exact_json.is_number(value) or (isinstance(value, str) and PLAIN_NUMBER.fullmatch(value)):
        number = Decimal(str(value))
        return number if is_of_usual_size(number) else None
    return None


def total_of(numbers: Iterable[Decimal]) -> Decimal:
    return reduce(EXACT.add, numbers, Decimal(0))


def _padded(number: Decimal, places: int | None) -> Decimal:
    if places and -int(number.as_tuple().exponent) < places and is_of_usual_size(number):
        return number.quantize(Decimal(1).scaleb(-places), context=EXACT)
    return number
