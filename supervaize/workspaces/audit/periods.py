"""The span of time that an export or the feed covers."""

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Self

from django.db.models import Q

from supervaize.protocol.errors import Invalid
from supervaize.protocol.values import read_time


@dataclass(frozen=True)
class Period:
    """A span of time from `since` until just before `until`. None leaves that end open."""

    since: datetime | None = None
    until: datetime | None = None

    @classmethod
    def read(cls, since: str | None, until: str | None, zone: tzinfo = UTC) -> Self:
        """Read a period from dates or times. A date stands for all of that day, at either end."""
        period = cls(_moment("since", since, zone, 0), _moment("until", until, zone, 1))
        if period.since and period.until and period.until <= period.since:
            raise Invalid.at("until", "The period ends before it begins.")
        return period

    def covers(self, moment: datetime) -> bool:
        return self.meets(moment, moment)

    def meets(self, first: datetime, last: datetime) -> bool:
        """Whether any moment from `first` to `last` is in the period."""
        return not ((self.since and last < self.since) or (self.until and first >= self.until))

    def holds(self, column: str) -> Q:
        ends = {f"{column}__gte": self.since, f"{column}__lt": self.until}
        return Q(**{lookup: end for lookup, end in ends.items() if end})


ALWAYS = Period()


def _moment(name: str, text: str | None, zone: tzinfo, days_on: int) -> datetime | None:
    if not (text := (text or "").strip()):
        return None
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            day = date.fromisoformat(text) + timedelta(days=days_on)
            return read_time(datetime.combine(day, time.min, zone))
        return read_time(text)
    except (ValueError, OverflowError):
        cause = "Write a date such as 2027-03-31, or a time such as 2027-03-31T18:00:00Z."
        raise Invalid.at(name, cause) from None
