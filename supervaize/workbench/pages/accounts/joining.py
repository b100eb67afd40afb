"""Accepting an invitation, with a new login or an existing one."""

from django import forms
from django.conf import settings
from django.contrib.auth.forms import UserCreationForm
from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache

from supervaize.db import transactions
from supervaize.workbench import addresses
from supervaize.workbench.logins import sessions
from supervaize.workbench.responses import form_page, posted
from supervaize.workspaces import invitations, logins, members
from supervaize.workspaces.models import TypedAddress


class NewLoginForm(UserCreationForm[User]):
    class Meta:
        model = User
        fields = ("username", "email")

    def __init__(self, data: object) -> None:
        super().__init__(data)
        self.fields["password1"].help_text = _("At least 8 characters, and not a common one.")
        self.fields["email"].required = True
        self.fields["email"].help_text = _("Your work address. You are told of requests there.")

    def clean_username(self) -> str:
        username: str = self.cleaned_data["username"]
        if members.logins_called(username).exists() or logins.reached_at(username):
            raise self.instance.unique_error_message(User, ["username"])
        return username

    def save(self, commit: bool = True) -> User:
        user = super().save()
        TypedAddress.objects.create(user=user)
        return user


@never_cache
def join(request: HttpRequest, token: str) -> HttpResponse:
    invitation, data = invitations.find(token), posted(request)
    if not (request.user.is_authenticated or settings.SUPERVAIZE_PASSWORD_LOGIN):
        return redirect_to_login(request.path)
    form = forms.Form(data) if request.user.is_authenticated else NewLoginForm(data)

    @transactions.atomic()
    def save() -> HttpResponse:
        user = form.save() if isinstance(form, NewLoginForm) else request.user
        assert isinstance(user, User)
        home = addresses.home_of(invitations.accept(token, user).workspace.slug)
        if request.user.is_authenticated:
            return redirect(home)
        return sessions.begin(request, user, sessions.PASSWORD, home)

    title = _("Join %s") % invitation.workspace
    return form_page(
        request, form, save, template="join", title=title, invitation=invitation, submit=_("Join")
    )
