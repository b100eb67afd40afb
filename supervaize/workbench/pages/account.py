"""A member's own page: their time zone, their keys and their workspaces."""

from zoneinfo import available_timezones

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.http import require_POST

from supervaize.workbench import viewer
from supervaize.workbench.middleware import CHOSEN_ZONE_COOKIE
from supervaize.workbench.responses import form_page, posted

_YEAR_SECONDS = 365 * 24 * 3600


def _zones() -> list[tuple[str, str]]:
    return [("", _("As this browser says")), *((z, z) for z in sorted(available_timezones()))]


class ZoneForm(forms.Form):
    zone = forms.ChoiceField(label=gettext_lazy("Time zone"), required=False, choices=_zones)


def show(request: HttpRequest) -> HttpResponse:
    form = ZoneForm(posted(request), initial={"zone": request.COOKIES.get(CHOSEN_ZONE_COOKIE)})

    def save() -> HttpResponse:
        messages.success(request, _("Your time zone is saved."))
        response = redirect("admin:account")
        zone, secure = form.cleaned_data["zone"], settings.SESSION_COOKIE_SECURE
        response.set_cookie(CHOSEN_ZONE_COOKIE, zone, _YEAR_SECONDS, samesite="Lax", secure=secure)
        return response

    keys = viewer.membership_of(request).keys.filter(revoked_at=None).order_by("pk")
    return form_page(request, form, save, template="account", title=_("Your account"), keys=keys)


@require_POST
def switch_workspace(request: HttpRequest) -> HttpResponse:
    viewer.switch_to(request, viewer.membership_of(request).workspace_id)
    return redirect("admin:index")
