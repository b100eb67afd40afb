"""Amounts of money: stored as the agent counts them, and shown and typed in major units."""

from dataclasses import dataclass
from decimal import Context, Decimal
from typing import Any, Self

from django.utils.translation import gettext as _
from iso4217 import Currency

from supervaize.protocol import exact_json, limits
from supervaize.protocol.values import PLAIN_NUMBER, format_number, is_of_usual_size

# Wide enough that moving the decimal point never rounds.
_EXACT = Context(prec=8 * limits.NUMBER_DIGITS)
_EXPONENTS: dict[str, int] = {
    currency.code: currency.exponent for currency in Currency if currency.exponent is not None
}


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
    def of(cls, currency: Any, minor_units: bool | int | None) -> Self:
        code = currency.strip() if isinstance(currency, str) else ""
        exponent = _EXPONENTS.get(code.upper()) if code.isascii() else None
        if exponent is None and (code or minor_units is True):
            return cls(code[:20], is_known=False)
        scale = exponent or 0 if minor_units is True else int(minor_units or 0)
        in_minor_units = minor_units is not None and minor_units is not False
        places = max(scale, exponent or 0) if code or in_minor_units else None
        return cls(code.upper(), scale, places, in_minor_units)

    def to_major(self, stored: Decimal) -> Decimal:
        """The amount in major units, with at least its currency's decimal places."""
        major = stored.scaleb(-self.scale, _EXACT)
        if self.places and -int(major.as_tuple().exponent) < self.places:
            return major.quantize(Decimal(1).scaleb(-self.places), context=_EXACT)
        return major

    def to_stored(self, major: Decimal) -> Decimal:
        return major.scaleb(self.scale, _EXACT)

    def amount(self, stored: Decimal) -> str:
        """The amount as people read it, such as "89.90 EUR"."""
        if not self.is_known:
            return format_number(stored)
        return f"{format_number(self.to_major(stored))} {self.currency}".rstrip()

    def note(self, stored: Decimal) -> str:
        """What goes beside the amount: its stored value, or that its currency is unknown."""
        if not self.is_known:
            return _("as stored; unknown currency %s") % (self.currency or "?")
        return format_number(stored) if self.scale else ""

    def describe(self, stored: Decimal) -> str:
        note = self.note(stored)
        return f"{self.amount(stored)} ({note})" if note else self.amount(stored)


def as_number(value: Any) -> Decimal | None:
    """The number that a JSON number or a decimal string holds, if it is of a usual size."""
    if exact_json.is_number(value) or (isinstance(value, str) and PLAIN_NUMBER.fullmatch(value)):
        number = Decimal(str(value))
        return number if is_of_usual_size(number) else None
    return None
