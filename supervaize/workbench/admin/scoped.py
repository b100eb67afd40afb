"""A ModelAdmin that sees one workspace, and changes nothing by itself."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar

from django.contrib import admin
from django.contrib.admin.views.main import PAGE_VAR
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern, path
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from supervaize.protocol.errors import Invalid
from supervaize.workbench import periods, search, text, viewer
from supervaize.workbench.templatetags.workbench import badge_label
from supervaize.workspaces import written

View = Callable[..., Any]
_LAST_PAGE = 100_000


def excerpt(value: object, length: int = 90) -> str:
    return written.revealed(text.shortened(value, length))


def column(label: Any, show: Callable[[Any], object]) -> Any:
    """A list's column, to be set as an attribute of its admin."""
    return admin.display(description=label)(lambda _admin, row: show(row))


def _reach(request: HttpRequest, per_page: int) -> int:
    """How many rows fill the pages up to this one, and show that there is a next."""
    number = request.GET.get(PAGE_VAR, "")
    page = int(number) if number.isdecimal() and len(number) < 10 else 1
    return min(max(page, 1), _LAST_PAGE) * per_page + 1


class _LookAheadPaginator(Paginator[Any]):
    """A paginator that counts only as far as the next page, so any size costs the same."""

    reach = 0

    @cached_property
    def count(self) -> int:
        rows: Any = self.object_list
        return int(rows.order_by()[: self.reach].count())


class AgentFilter(admin.SimpleListFilter):
    title = _("agent")
    parameter_name = "agent"
    column = "agent__slug"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        agents = viewer.actor_of(request).workspace.agents.values_list("slug", "name")
        return [(slug, excerpt(name, 40)) for slug, name in agents]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(**{self.column: self.value()}) if self.value() else queryset


class ScopedAdmin(admin.ModelAdmin[Any]):
    """A read-only list of one workspace's rows.

    `routes` maps a name to a path and a view; the one named "change" is a row's page.
    """

    routes: ClassVar[dict[str, tuple[str, View]]] = {}
    # Buttons above the list, as a label and a route's name. They are for managers.
    buttons: ClassVar[tuple[tuple[Any, str], ...]] = ()
    intro: ClassVar[Any] = ""
    for_managers: ClassVar[bool] = False

    actions = None
    change_list_template = "workbench/list.html"
    list_per_page = 50
    list_max_show_all = 0
    ordering: ClassVar[Any] = ("-pk",)
    show_facets = admin.ShowFacets.NEVER
    show_full_result_count = False
    sortable_by = ()

    def get_urls(self) -> list[URLPattern]:
        routes = {"changelist": ("", self.changelist_view), **self.routes}
        return [
            path(route, self.admin_site.admin_view(view), name=self._route_name(name))
            for name, (route, view) in routes.items()
        ]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).filter(workspace=viewer.actor_of(request).workspace)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if self.for_managers:
            viewer.manager_of(request)
        context = {
            "title": capfirst(self.opts.verbose_name_plural),
            "intro": self.intro,
            "buttons": [(label, f"admin:{self._route_name(name)}") for label, name in self.buttons],
        }
        return super().changelist_view(request, {**context, **(extra_context or {})})

    def get_search_results(
        self, request: HttpRequest, queryset: Any, term: str
    ) -> tuple[Any, bool]:
        if len(term.split()) > search.MOST_WORDS:
            raise Invalid(_("Search for at most %d words.") % search.MOST_WORDS)
        labels = [
            (field.name, value, f"{label} {badge_label(value)}")
            for field in self.opts.fields
            if field.name in ("status", "kind")
            for value, label in field.flatchoices
        ]
        query, most = term if self.search_fields else "", _reach(request, self.list_per_page)
        return search.found(queryset, query, self.search_fields, labels, most=most), False

    def get_paginator(self, request: HttpRequest, queryset: Any, per_page: int, *_: Any) -> Any:
        paginator = _LookAheadPaginator(queryset, per_page)
        paginator.reach = _reach(request, per_page)
        return paginator

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        """Allow only the filters on offer. Django would allow any column, a key's digest too."""
        offered = [getattr(item, "parameter_name", item) for item in self.list_filter]
        return lookup.removesuffix("__exact") in offered or (
            lookup in periods.RANGE and "period" in offered
        )

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return True

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_add_permission = has_delete_permission = has_change_permission

    def _route_name(self, name: str) -> str:
        return f"{self.opts.app_label}_{self.opts.model_name}_{name}"
