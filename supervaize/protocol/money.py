"""The `x-money` keyword of a JSON Schema."""

from typing import Annotated, Self, TypeVar

from pydantic import AfterValidator, Field, StrictBool, StrictInt, model_validator

from supervaize.protocol.base import Message
from supervaize.protocol.values import Name

MONEY_KEYWORD = "x-money"

_Item = TypeVar("_Item")


def _in_capitals(by_code: dict[str, _Item]) -> dict[str, _Item]:
    in_capitals = {code.strip().upper(): item for code, item in by_code.items()}
    if len(in_capitals) < len(by_code):
        raise ValueError("Give each currency once.")
    return in_capitals


ByCurrency = Annotated[dict[Name, _Item], Field(max_length=300), AfterValidator(_in_capitals)]
_Exponent = Annotated[StrictInt, Field(ge=0, le=30)]


class MoneySpec(Message):
    currency: Name | None = None
    currency_from: Name | None = None
    minor_units: StrictBool | _Exponent | None = None
    exponents: ByCurrency[_Exponent] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.currency and self.currency_from:
            raise ValueError("Give currency or currency_from, not both.")
        if self.exponents and self.minor_units is not True:
            raise ValueError("exponents corrects minor_units: true, so give that too.")
        return self
