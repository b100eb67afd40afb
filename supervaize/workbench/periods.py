"""A list's filter by date: a calendar period or a range of days, in the viewer's time zone."""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

from django.contrib import admin
from django.contrib.admin.views.main import PAGE_VAR
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from supervaize.protocol.errors import Invalid
from supervaize.workbench.inputs import PeriodForm
from supervaize.workbench.responses import show_on

RANGE = ("since", "until")
PARAMETERS = ("period", *RANGE)
NAMED = [
    ("today", _("Today")),
    ("month", _("This month")),
    ("last-month", _("Last month")),
    ("year", _("This year")),
]


def chosen_days(request: HttpRequest) -> PeriodForm:
    """The days that an address asks for, by the name of a period or as a range."""
    today = timezone.localdate()
    month = today.replace(day=1)
    eve_of_month = month - timedelta(days=1)
    periods: dict[str, tuple[date, date]] = {
        "today": (today, today),
        "month": (month, today),
        "last-month": (eve_of_month.replace(day=1), eve_of_month),
        "year": (month.replace(month=1), today),
    }
    days = periods.get(request.GET.get("period", ""))
    return PeriodForm(dict(zip(RANGE, map(str, days), strict=True)) if days else request.GET)


class PeriodFilter(admin.SimpleListFilter):
    title = _("date")
    parameter_name = "period"
    template = "workbench/_period_filter.html"
    column = "created_at"

    def __init__(self, request: HttpRequest, params: dict[str, Any], *others: Any) -> None:
        super().__init__(request, params, *others)
        for name in RANGE:
            params.pop(name, None)
        self.form = chosen_days(request)
        self.other_parameters = [
            pair for pair in request.GET.items() if pair[0] not in (*PARAMETERS, PAGE_VAR)
        ]

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return NAMED

    def choices(self, changelist: Any) -> Iterator[Any]:
        is_range = not self.value() and self.form.has_changed()
        for value, label in [(None, _("All")), *self.lookup_choices]:
            address = changelist.get_query_string({"period": value, **dict.fromkeys(RANGE)})
            is_chosen = self.value() == value and not is_range
            yield {"selected": is_chosen, "query_string": address, "display": label}

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        try:
            return queryset.filter(self.form.period().holds(self.column))
        except Invalid as error:
            if not self.form.errors:
                show_on(self.form, error)
            return queryset.none()
