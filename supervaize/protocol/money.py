"""The `x-money` keyword of a JSON Schema."""

from typing import Annotated, Self

from pydantic import Field, StrictBool, StrictInt, model_validator

from supervaize.protocol.base import Message
from supervaize.protocol.values import Name

MONEY_KEYWORD = "x-money"


class MoneySpec(Message):
    currency: Name | None = None
    currency_from: Name | None = None
    minor_units: StrictBool | Annotated[StrictInt, Field(ge=0, le=30)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.currency and self.currency_from:
            raise ValueError("Give currency or currency_from, not both.")
        return self
