"""A member's own page: their time zone, their email address and their keys."""

from typing import Any
from zoneinfo import available_timezones

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from supervaize.slack.models import SlackLink
from supervaize.workbench import submissions, viewer
from supervaize.workbench.middleware import CHOSEN_ZONE_COOKIE
from supervaize.workbench.pages.reviewing.cover import cover_of
from supervaize.workbench.responses import form_page, posted
from supervaize.workspaces import members
from supervaize.workspaces.models import Membership

_YEAR_SECONDS = 365 * 24 * 3600


def _zones() -> list[tuple[str, str]]:
    return [("", _("As this browser says")), *((z, z) for z in sorted(available_timezones()))]


def email_field() -> forms.EmailField:
    return forms.EmailField(
        label=gettext_lazy("Email address"),
        help_text=gettext_lazy("This workspace's requests are announced there."),
        required=False,
        max_length=254,
    )


class AccountForm(forms.Form):
    email = email_field()
    zone = forms.ChoiceField(label=gettext_lazy("Time zone"), required=False, choices=_zones)


class KeyForm(forms.Form):
    label = forms.CharField(label=gettext_lazy("What it is for"), required=False, max_length=200)
    expires_in = forms.FloatField(
        label=gettext_lazy("Days until it expires"),
        help_text=gettext_lazy("Leave this empty for a key that never does."),
        required=False,
    )

    def terms(self) -> dict[str, Any]:
        return {"label": self.cleaned_data["label"], "days": self.cleaned_data["expires_in"]}


def show(request: HttpRequest) -> HttpResponse:
    actor, member = viewer.actor_of(request), viewer.membership_of(request)
    initial = {"zone": request.COOKIES.get(CHOSEN_ZONE_COOKIE), "email": member.email}
    form = AccountForm(posted(request), initial=initial)

    def state() -> list[Any]:
        return [*Membership.objects.filter(pk=member.pk).values("own_email")]

    def save() -> HttpResponse:
        zone, secure = form.cleaned_data["zone"], settings.SESSION_COOKIE_SECURE
        if "email" in request.POST and "email" in form.changed_data:
            with submissions.once(request, actor, state):
                members.set_email(actor, member, form.cleaned_data["email"])
            messages.success(request, _("Your email address is saved."))
        messages.success(request, _("Your time zone is saved."))
        response = redirect("admin:account")
        response.set_cookie(CHOSEN_ZONE_COOKIE, zone, _YEAR_SECONDS, samesite="Lax", secure=secure)
        return response

    return form_page(
        request,
        form,
        save,
        template="account",
        title=_("Your account"),
        cover=cover_of(member),
        key_form=KeyForm(),
        has_password=settings.SUPERVAIZE_PASSWORD_LOGIN and member.user.has_usable_password(),
        slack=SlackLink.objects.filter(member=member).first(),
        keys=member.keys.filter(revoked_at=None).order_by("pk"),
        version=submissions.version_shown(request, state),
    )
