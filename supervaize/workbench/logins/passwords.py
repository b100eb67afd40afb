"""The login form, a forgotten password, and the operator's link that needs no password."""

from typing import Any

from axes.handlers.proxy import AxesProxyHandler
from django import forms
from django.conf import settings
from django.contrib import auth, messages
from django.contrib.auth import views
from django.contrib.auth.forms import AuthenticationForm, UsernameField
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse_lazy
from django.utils.translation import gettext_lazy as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from supervaize.db import transactions
from supervaize.operations import account_mail
from supervaize.protocol.errors import NotFound
from supervaize.workbench import drafts, viewer
from supervaize.workbench.logins import sessions
from supervaize.workbench.responses import form_page, page, posted
from supervaize.workspaces import logins

_NAME_LENGTH = 254
_NAME_LABEL = _("Username or email address")


class LoginForm(AuthenticationForm):
    error_messages = {
        **AuthenticationForm.error_messages,
        "invalid_login": _("Please enter a correct username or email address, and its password."),
    }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["username"] = UsernameField(
            label=_NAME_LABEL, max_length=_NAME_LENGTH, widget=forms.TextInput({"autofocus": True})
        )

    def clean(self) -> dict[str, Any]:
        if not settings.SUPERVAIZE_PASSWORD_LOGIN:
            raise ValidationError(_("Passwords are switched off here. Use single sign-on."))
        if user := logins.login_named(self.cleaned_data.get("username", "")):
            self.cleaned_data["username"] = user.username
        was_locked = AxesProxyHandler.is_locked(self.request, self.cleaned_data)
        try:
            return super().clean()
        except ValidationError as error:
            # Tries during a lockout are left out, or a stranger could fill the trail.
            if user and self.request and error.code == "invalid_login" and not was_locked:
                address = self.request.META.get("REMOTE_ADDR")
                logins.audit(user, "login.failed", by="unknown", factor="password", address=address)
            raise

    def confirm_login_allowed(self, user: User) -> None:
        super().confirm_login_allowed(user)
        if self.request and "/join/" in self.request.POST.get("next", ""):
            return
        if not user.memberships.exists():
            raise ValidationError(_("You are in no workspace. Ask a manager for an invitation."))
        if not user.memberships.filter(is_mapped=False).exists():
            raise ValidationError(_("Your access comes from your groups. Use single sign-on."))


def name_for_lockout(request: HttpRequest, credentials: dict[str, Any] | None) -> str:
    """One name for all spellings. The form has put the login's own in place of what was typed."""
    return str((credentials or {}).get("username", "")).casefold()[:_NAME_LENGTH]


class Login(views.LoginView):
    form_class = LoginForm
    template_name = "admin/login.html"

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if not request.user.is_authenticated:
            return super().get(request, *args, **kwargs)
        if viewer.memberships_of(request):
            return redirect(self.get_success_url())
        return page(request, "no_workspace", title=_("You are in no workspace"), status=403)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        draft = self.request.POST.get(drafts.DRAFT_FIELD)
        own = {"title": _("Log in"), "app_path": self.request.get_full_path(), "draft": draft}
        return {**super().get_context_data(**kwargs), **own}

    def form_valid(self, form: Any) -> HttpResponse:
        response = sessions.begin(
            self.request, form.get_user(), sessions.PASSWORD, self.get_redirect_url()
        )
        drafts.keep_carried(self.request)
        return response


@require_POST
def log_out(request: HttpRequest) -> HttpResponse:
    auth.logout(request)
    return redirect("admin:login")


class ForgottenForm(forms.Form):
    username = forms.CharField(label=_NAME_LABEL, max_length=_NAME_LENGTH)


def forgotten(request: HttpRequest) -> HttpResponse:
    if not (settings.SUPERVAIZE_PASSWORD_LOGIN and settings.SUPERVAIZE_SMTP):
        raise NotFound(str(_("This server does not reset passwords by mail. Ask its operator.")))
    form = ForgottenForm(posted(request))

    def save() -> HttpResponse:
        account_mail.ask_for_reset(form.cleaned_data["username"])
        said = _("If that login has an email address, a link is on its way. It works for an hour.")
        messages.success(request, said)
        return redirect("admin:login")

    return form_page(request, form, save, title=_("Forgot your password?"), submit=_("Send a link"))


class ResetPassword(views.PasswordResetConfirmView):
    template_name = "workbench/reset_password.html"
    success_url = reverse_lazy("admin:login")
    title = _("Choose a new password")

    def get_form(self, form_class: Any = None) -> Any:
        form = super().get_form(form_class)
        form.fields["new_password1"].help_text = _("At least 8 characters, and not a common one.")
        return form

    def form_valid(self, form: Any) -> HttpResponse:
        response = super().form_valid(form)
        logins.audit(form.user, "login.password_reset")
        messages.success(self.request, _("Your password is changed. Log in with it."))
        return response


class ChangePassword(views.PasswordChangeView):
    success_url = reverse_lazy("admin:password_change_done")

    def form_valid(self, form: Any) -> HttpResponse:
        with transactions.atomic():
            logins.audit(form.user, "login.password_changed")
            return super().form_valid(form)


@never_cache
def login_link(request: HttpRequest, uidb64: str, token: str) -> HttpResponse:
    user: Any = views.PasswordResetConfirmView().get_user(uidb64)
    if not (logins.login_link_tokens.check_token(user, token) and user.is_active):
        raise NotFound(str(_("This link has been used, or is over an hour old.")))
    # Only a press spends it, so a chat's preview of the link does not.
    return form_page(
        request,
        forms.Form(posted(request)),
        lambda: sessions.begin(request, user, sessions.LINK, None),
        title=_("Log in as %s") % user,
        submit=_("Log in"),
    )
