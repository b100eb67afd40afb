"""Small bar charts, laid out here and drawn by a template."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from django.utils.translation import gettext as _

_WIDTH, _HEIGHT = 280, 64


@dataclass(frozen=True)
class Bar:
    label: str
    value: str
    x: int
    y: int
    width: int
    height: int


@dataclass(frozen=True)
class Chart:
    title: str
    headline: str
    note: str
    bars: list[Bar]


def bar_chart(
    title: str,
    headline: str,
    note: str,
    points: Sequence[tuple[str, float | None]],
    formatter: Callable[[float], str],
) -> Chart:
    tallest = max((value or 0 for _label, value in points), default=0) or 1
    slot = _WIDTH // len(points)
    bars = []
    for position, (label, value) in enumerate(points):
        height = max(round(_HEIGHT * value / tallest), 3) if value else 1
        formatted = _("none") if value is None else formatter(value)
        bars.append(Bar(label, formatted, position * slot + 1, _HEIGHT - height, slot - 3, height))
    return Chart(title, headline, note, bars)


def duration(seconds: float) -> str:
    for size, pattern in ((86_400, _("%.1f days")), (3600, _("%.1f h")), (60, _("%.0f min"))):
        if seconds >= size:
            return pattern % (seconds / size)
    return _("%.0f s") % seconds
