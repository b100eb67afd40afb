from typing import Any

from django.contrib.admin import AdminSite
from django.http import HttpRequest
from django.urls import URLPattern, URLResolver, include, path, re_path, reverse
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from cases import freezes
from cases.models import Freeze
from supervaize.workbench import addresses, viewer
from supervaize.workbench.logins import passwords
from supervaize.workbench.pages.accounts import account, joining, slack
from supervaize.workbench.pages.managing import erasing, freezing, overview, reviews
from supervaize.workbench.pages.reviewing import bulk, inbox
from supervaize.workspaces import rules
from supervaize.workspaces.models import Role

_FOR_MEMBERS = (
    (_("Inbox"), "index"),
    (_("Requests"), "approvals_approvalrequest_changelist"),
    (_("Jobs"), "cases_job_changelist"),
    (_("Cases"), "cases_case_changelist"),
    (_("Agents"), "cases_agent_changelist"),
    (_("Reviews"), "reviews"),
    (_("Audit"), "workspaces_auditevent_changelist"),
)
_FOR_MANAGERS = (
    (_("Overview"), "overview"),
    (_("Policies"), "approvals_policy_changelist"),
    (_("Actions"), "approvals_declaration_changelist"),
    (_("Members"), "workspaces_membership_changelist"),
    (_("Keys"), "workspaces_apikey_changelist"),
    (_("Notifications"), "approvals_channel_changelist"),
    (_("Deliveries"), "scheduling_work_changelist"),
)
# Of Django's own routes. The rest, such as autocomplete, know nothing of workspaces.
_STOCK_PAGES = ("index", "password_change", "password_change_done", "jsi18n")
_STOCK_OUTSIDE = ("login", "logout")


class WorkbenchSite(AdminSite):
    """The admin site. Membership lets a user in; being staff or a superuser does not."""

    site_header = site_title = "Supervaize"
    enable_nav_sidebar = False

    def has_permission(self, request: HttpRequest) -> bool:
        return bool(viewer.memberships_of(request))

    def index(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return inbox.show(request)

    def login(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return passwords.Login.as_view()(request)

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return passwords.ChangePassword.as_view(extra_context=self.each_context(request))(request)

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        return []

    def get_urls(self) -> list[URLResolver | URLPattern]:
        # These serve someone who is not logged in. A member gets their workspace's URLconf.
        return [
            re_path(f"^{addresses.ANY_WORKSPACE}", include(self._pages())),
            *self.urls_under(""),
        ]

    def urls_under(self, prefix: str) -> list[URLResolver | URLPattern]:
        """The site's routes, with a workspace's pages under `prefix`."""
        return [
            *self._stock_routes(_STOCK_OUTSIDE),
            path("join/<str:token>/", joining.join, name="join"),
            path(prefix, include(self._pages())),
        ]

    def _pages(self) -> list[URLResolver | URLPattern]:
        own: dict[str, Any] = {
            "bulk": bulk.decide_many,
            "overview": overview.show,
            "reviews": reviews.show,
            "erase": erasing.show,
            "freeze": freezing.freeze,
            "unfreeze": freezing.unfreeze,
            "resume": freezing.resume_policies,
            "account": account.show,
            "slack": slack.switch,
            "slack_link": slack.link,
            "slack_unlink": slack.unlink,
        }
        return [
            *(
                path(f"{name.replace('_', '/')}/", self.admin_view(view), name=name)
                for name, view in own.items()
            ),
            *self._stock_routes(_STOCK_PAGES),
            *(route for route in super().get_urls() if isinstance(route, URLResolver)),
        ]

    def _stock_routes(self, names: tuple[str, ...]) -> list[URLResolver | URLPattern]:
        return [route for route in super().get_urls() if getattr(route, "name", None) in names]

    def each_context(self, request: HttpRequest) -> dict[str, Any]:
        context = {**super().each_context(request), "zone": timezone.get_current_timezone_name()}
        membership = viewer.addressed_membership(request)
        if membership is None:
            return context
        is_manager = membership.role == Role.MANAGER
        return {
            **context,
            "membership": membership,
            "workspaces": [
                (item.workspace, addresses.home_of(item.workspace.slug))
                for item in viewer.memberships_of(request)
            ],
            "is_manager": is_manager,
            "freezes": _freezes_of(membership),
            "navigation": _links(request, _FOR_MEMBERS),
            "management": _links(request, _FOR_MANAGERS) if is_manager else [],
        }


def _freezes_of(membership: Any) -> list[Freeze]:
    return freezes.in_force(rules.current(membership.workspace)) if membership.has_freeze else []


def _links(request: HttpRequest, entries: tuple[tuple[Any, str], ...]) -> list[dict[str, Any]]:
    links = []
    for label, name in entries:
        url = reverse(f"admin:{name}")
        here = request.path == url or (name != "index" and request.path.startswith(url))
        links.append({"label": label, "url": url, "here": here})
    return links
