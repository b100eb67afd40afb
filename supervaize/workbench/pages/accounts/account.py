"""A member's own page: their time zone, their email address and their keys."""

from typing import Any
from zoneinfo import available_timezones

from django import forms
from django.conf import settings
from django.contrib import auth, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from supervaize.protocol.errors import Invalid
from supervaize.slack.models import SlackLink
from supervaize.workbench import submissions, viewer
from supervaize.workbench.logins import sessions
from supervaize.workbench.pages.reviewing.cover import covers_of
from supervaize.workbench.responses import form_page, posted
from supervaize.workspaces import members
from supervaize.workspaces.models import Membership, Preferences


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
    password = forms.CharField(
        label=gettext_lazy("Your password"),
        help_text=gettext_lazy("Only to change your address, to which a reset link can be sent."),
        required=False,
        strip=False,
        widget=forms.PasswordInput({"autocomplete": "current-password"}),
    )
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
    initial = {"zone": viewer.chosen_zone(request), "email": member.email}
    form = AccountForm(posted(request), initial=initial)
    # A browser that was left open must not be enough to give a login away.
    if sessions.is_recent(request) or not member.user.has_usable_password():
        del form.fields["password"]

    def state() -> list[Any]:
        return [*Membership.objects.filter(pk=member.pk).values("own_email")]

    def save() -> HttpResponse:
        typed = form.cleaned_data
        if "email" in request.POST and "email" in form.changed_data:
            shown = {"username": str(member), "password": typed.get("password")}
            if "password" in typed and not (
                typed["password"] and auth.authenticate(request, **shown)
            ):
                raise Invalid.at("password", _("Give your password to change your address."))
            with submissions.once(request, actor, state):
                members.set_email(actor, member, typed["email"], is_chosen=True)
            messages.success(request, _("Your email address is saved."))
        Preferences.objects.update_or_create({"time_zone": typed["zone"]}, user=member.user)
        messages.success(request, _("Your time zone is saved."))
        return redirect("admin:account")

    return form_page(
        request,
        form,
        save,
        template="account",
        title=_("Your account"),
        covers=covers_of(member),
        groups=sorted({name for one in member.user.identities.all() for name in one.groups or ()}),
        hours=settings.SUPERVAIZE_SESSION_HOURS,
        key_form=KeyForm(),
        has_password=settings.SUPERVAIZE_PASSWORD_LOGIN and member.user.has_usable_password(),
        slack=SlackLink.objects.filter(member=member).first(),
        keys=member.keys.filter(revoked_at=None).order_by("pk"),
        version=submissions.version_shown(request, state),
    )
