"""Why a policy cannot say yes or no to a request, and what a manager can do about it."""

from dataclasses import dataclass
from enum import StrEnum, auto

from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy


class Cause(StrEnum):
    MISSING = auto()
    WRONG_TYPE = auto()
    SPELLING = auto()
    PARENT_FOLDER = auto()
    OTHER_ROOT = auto()
    NEGATIVE = auto()
    UNKNOWN_AGENT = auto()
    NOT_MONEY = auto()
    UNKNOWN_CURRENCY = auto()
    UNKNOWN_UNIT = auto()
    UNLISTED_CURRENCY = auto()
    TOO_MANY_PLACES = auto()
    MIXED_CURRENCIES = auto()
    BARE_NUMBER = auto()


# Each cause in words, with its remedy.
_ABOUT_UNIT = {
    Cause.NOT_MONEY: (
        gettext_lazy("%(argument)s is not marked as money"),
        gettext_lazy("Have the agent mark it as money, or compare it as a plain number."),
    ),
    Cause.UNKNOWN_CURRENCY: (
        gettext_lazy("the currency of %(argument)s is not known"),
        gettext_lazy("Have the agent send the code of its currency, such as EUR."),
    ),
    Cause.UNKNOWN_UNIT: (
        gettext_lazy("%(argument)s is in %(currency)s, which providers count differently"),
        gettext_lazy("Have the agent give the exponent of %(currency)s where it marks the money."),
    ),
    Cause.UNLISTED_CURRENCY: (
        gettext_lazy("%(argument)s is in %(currency)s, for which the policy has no amount"),
        gettext_lazy("Add an amount in %(currency)s to the policy."),
    ),
    Cause.TOO_MANY_PLACES: (
        gettext_lazy("%(argument)s has more decimal places than %(currency)s"),
        gettext_lazy("Check that the agent marks it in the unit that it counts, and rounds it."),
    ),
    Cause.MIXED_CURRENCIES: (
        gettext_lazy("%(argument)s mixes currencies or units, which cannot be added up"),
        gettext_lazy("Have the agent ask once for each currency."),
    ),
    Cause.BARE_NUMBER: (
        gettext_lazy("%(argument)s is money in any currency, and the policy has a plain number"),
        gettext_lazy("Give the policy an amount for each currency, in whole units, not cents."),
    ),
}
_WORDS = _ABOUT_UNIT | {
    Cause.MISSING: (
        gettext_lazy("%(argument)s is missing or empty"),
        gettext_lazy("Check its spelling, and name the actions that have it."),
    ),
    Cause.WRONG_TYPE: (
        gettext_lazy("%(argument)s is not the kind of value that the policy compares"),
        gettext_lazy("Compare it in another way, or have the agent send a plain number or text."),
    ),
    Cause.SPELLING: (
        gettext_lazy("%(argument)s differs from the policy's only in spelling"),
        gettext_lazy("Spell it in the policy as the agent does."),
    ),
    Cause.PARENT_FOLDER: (
        gettext_lazy("%(argument)s has a “..” in it, so it could lead anywhere"),
        gettext_lazy("Have the agent resolve its paths before it asks."),
    ),
    Cause.OTHER_ROOT: (
        gettext_lazy("%(argument)s does not begin at the same root as the policy's folder"),
        gettext_lazy("Use absolute paths, in the policy and in the agent."),
    ),
    Cause.NEGATIVE: (gettext_lazy("%(argument)s is negative"), gettext_lazy("")),
    Cause.UNKNOWN_AGENT: (gettext_lazy("it is not known which agent asked"), gettext_lazy("")),
}
# These were read well enough. They only keep a policy from holding for certain.
_CHECKED = (Cause.NEGATIVE, Cause.UNKNOWN_AGENT)


@dataclass(frozen=True)
class Doubt:
    cause: Cause
    # Empty if the doubt is about the action's name, or the agent.
    argument: str = ""
    currency: str = ""

    def __str__(self) -> str:
        return _WORDS[self.cause][0] % self._facts

    @property
    def remedy(self) -> str:
        return "" if self.is_checked else _WORDS[self.cause][1] % self._facts

    @property
    def is_about_unit(self) -> bool:
        return self.cause in _ABOUT_UNIT

    @property
    def is_checked(self) -> bool:
        return self.cause in _CHECKED

    @property
    def _facts(self) -> dict[str, str]:
        return {"argument": self.argument or _("the action's name"), "currency": self.currency}


# Whether a condition holds, or why that cannot be said.
Outcome = bool | Doubt
