"""A cron rule in a time zone: reading it, saying it in words, and finding its times."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import islice, takewhile
from typing import Self
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from django.utils import timezone

from supervaize.protocol.errors import Invalid

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FORMAT = "Give minute, hour, day of the month, month and day of the week, as in 0 6 * * MON-FRI."
_FIELDS = (("minute", 0, 59), ("hour", 0, 23), ("day", 1, 31), ("month", 1, 12), ("weekday", 0, 6))
_TO_SUNDAY = re.compile(r"(MON|TUE|WED|THU|FRI|SAT|[1-6])-(?:SUN|0{1,2})\b")
_MOST_SPELT_OUT = 4
_LOOK_BACK = (timedelta(hours=1), timedelta(days=1), timedelta(days=32))


@cache
def zone_names() -> dict[str, str]:
    """Each time zone's name, by its lower case. `localtime` would differ from host to host."""
    return {name.lower(): name for name in sorted(available_timezones() - {"localtime"})}


@dataclass(frozen=True)
class Cron:
    text: str
    zone: str

    @classmethod
    def read(cls, text: str, zone: str) -> Self:
        if not (name := zone_names().get(zone.strip().lower())):
            raise Invalid.at("time_zone", "Give a time zone's IANA name, such as Europe/Paris.")
        parts = _SHORTHANDS.get(text.strip().lower(), text).split()
        if len(parts) != 5:
            raise Invalid.at("cron", f"This has {len(parts)} parts, not 5. {_FORMAT}")
        for part, (field, first, last) in zip(parts, _FIELDS, strict=True):
            size = last - first + 1
            if any(len(step) > 9 or int(step) > size for step in re.findall("/([0-9]+)", part)):
                why = f"The {field} field starts again after {size}, so no step can be longer."
                raise Invalid.at("cron", f"{why} Put a longer interval in a later field.")
        cron = cls(" ".join(parts), name)
        try:
            if not cron.next_runs(timezone.now(), 1):
                raise Invalid.at("cron", "No date fits this rule.")
        # cronsim raises TypeError for a step over `1#2`, and ValueError for a day such as `²L`.
        except (CronSimError, TypeError, ValueError) as error:
            cause = error if isinstance(error, CronSimError) else "Bad day-of-week"
            raise Invalid.at("cron", f"{cause}. {_FORMAT}") from None
        return cron

    def in_words(self) -> str:
        minute, hour, day, month, weekday = self._parts
        # With both given, a run needs only one of them. So if either is always met, it is daily.
        if not (day.startswith("*") or weekday.startswith("*")) and (
            _is_daily(f"{day} * *") or _is_daily(f"* * {weekday}")
        ):
            day = weekday = "*"
        parts = [minute, hour, day, month, weekday]
        # Without its star, a day would combine with a weekday in another way.
        for place in (0, 1, 3, *([2, 4] if "*" in (day, weekday) else [])):
            parts[place] = _spelt_out(parts[place], *_FIELDS[place][1:])
        return f"{CronSim(' '.join(parts), timezone.now()).explain()}, {self.zone} time"

    def next_runs(self, after: datetime, count: int) -> list[datetime]:
        return list(islice(self._runs_after(after), count))

    def latest_run(self, first: datetime, now: datetime) -> datetime:
        """The last of the runs from `first` until now, without walking through a long downtime."""
        for start in (*(now - span for span in _LOOK_BACK if now - span > first), first):
            if runs := list(takewhile(lambda run: run <= now, self._runs_after(start))):
                return runs[-1]
        return first

    @property
    def _parts(self) -> list[str]:
        """The five fields. A Sunday that ends a range is 7, as cronsim needs."""
        *others, weekday = self.text.upper().split()
        return [*others, _TO_SUNDAY.sub(r"\1-7", weekday)]

    def _runs_after(self, after: datetime) -> Iterator[datetime]:
        minute, hour, *days = self._parts
        if hour != "*":
            # cronsim follows the wall clock only if neither begins with a star. Without that,
            # `*/30 2` would not run on the night that skips 02:00, and twice on the one with two.
            minute, hour = re.sub(r"^\*", "0-59", minute), re.sub(r"^\*", "0-23", hour)
        for local in CronSim(
            " ".join([minute, hour, *days]), after.astimezone(ZoneInfo(self.zone))
        ):
            # From within a repeated hour, it offers that hour's first pass again.
            if (run := local.astimezone(UTC)) > after:
                yield (after := run)


def _is_daily(days: str) -> bool:
    start = datetime(2027, 1, 1, tzinfo=UTC)
    return [*islice(CronSim(f"0 1 {days}", start), 31)][-1:] == [start.replace(day=31, hour=1)]


def _spelt_out(part: str, first: int, last: int) -> str:
    """A long step that does not divide its field, as a list: `*/45` is not every 45 minutes."""
    if found := re.fullmatch(r"(?:\*|([0-9]{1,2})(?:-([0-9]{1,2}))?)/([0-9]{1,9})", part):
        values = range(int(found[1] or first), int(found[2] or last) + 1, int(found[3]))
        if (last - first + 1) % values.step and 0 < len(values) <= _MOST_SPELT_OUT:
            return ",".join(map(str, values))
    return part
