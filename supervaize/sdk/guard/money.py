"""Marking an argument as an amount of money."""

from dataclasses import asdict, dataclass, field
from typing import Any

from pydantic import GetJsonSchemaHandler

from supervaize.protocol.money import MONEY_KEYWORD, MoneySpec


@dataclass(frozen=True)
class Money:
    """Marks an argument, in `Annotated`, as money that reviewers see in major units.

    `currency_from` names a sibling field or an argument. `minor_units=True` means that the value
    counts the currency's smallest unit, such as cents; a number gives the exponent outright.
    `exponents` corrects `True` for some currencies, as in `{"ISK": 2}`.
    """

    currency: str | None = None
    currency_from: str | None = None
    minor_units: bool | int | None = None
    exponents: dict[str, int] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        MoneySpec.read(asdict(self), at="Money")

    def __get_pydantic_json_schema__(self, schema: Any, handler: GetJsonSchemaHandler) -> Any:
        return {**handler(schema), MONEY_KEYWORD: MoneySpec.read(asdict(self)).as_json()}
