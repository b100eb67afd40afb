"""Pages that make, list and revoke API keys."""

from django import forms
from django.conf import settings
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST

from cases import agents
from supervaize.workbench import submissions, viewer
from supervaize.workbench.admin.scoped import ScopedAdmin, column, excerpt
from supervaize.workbench.pages.accounts.account import KeyForm
from supervaize.workbench.responses import form_page, page, posted
from supervaize.workbench.templatetags.workbench import badge, moment
from supervaize.workspaces import keys
from supervaize.workspaces.models import ApiKey


class AgentKeyForm(KeyForm):
    agent = forms.CharField(
        label=_("Agent"),
        help_text=_("A short name such as refund-agent. Separate several with commas."),
    )
    answer_for_users = forms.BooleanField(
        label=_("It may relay answers from the agent's own end users"), required=False
    )
    field_order = ["agent"]


def new_agent_key(request: HttpRequest) -> HttpResponse:
    actor, form = viewer.manager_of(request), AgentKeyForm(posted(request))

    @submissions.once(request, actor)
    def save() -> HttpResponse:
        slugs = [slug.strip() for slug in form.cleaned_data["agent"].split(",")]
        for slug in slugs:
            agents.ensure_agent(actor, slug)
        for_users = form.cleaned_data["answer_for_users"]
        token = keys.create_agent_key(actor, slugs, answer_for_users=for_users, **form.terms())
        return _show(request, token)

    return form_page(request, form, save, title=_("New key for an agent"), submit=_("Make the key"))


@require_POST
def new_own_key(request: HttpRequest) -> HttpResponse:
    actor, form = viewer.actor_of(request), KeyForm(request.POST)

    @submissions.once(request, actor)
    def save() -> HttpResponse:
        return _show(
            request, keys.create_user_key(actor, viewer.membership_of(request), **form.terms())
        )

    return form_page(request, form, save, title=_("New key"), submit=_("Make a key"))


def revoke(request: HttpRequest, pk: int) -> HttpResponse:
    actor, key = viewer.open_row(request, ApiKey.objects.all(), pk)
    if key.membership != actor.membership:
        actor.require_manager("revoke another's key")
    if key.revoked_at and request.method == "GET":
        return page(request, "refused", title=str(key), cause=_("This key is revoked."))

    def save() -> HttpResponse:
        keys.revoke_key(actor, key)
        return redirect(
            "admin:workspaces_apikey_changelist" if actor.is_manager else "admin:account"
        )

    title, intro = _("Revoke this key"), _("Whatever uses it is refused from now on.")
    form = forms.Form(posted(request))
    return form_page(
        request, form, save, title=title, subject=key, intro=intro, submit=title, danger=True
    )


def _show(request: HttpRequest, token: str) -> HttpResponse:
    lines = (
        f"export SUPERVAIZE_URL={settings.SUPERVAIZE_BASE_URL}\nexport SUPERVAIZE_API_KEY={token}"
    )
    intro = _("Set these where the program runs.")
    return page(request, "shown_once", title=_("New key"), secret=lines, intro=intro)


@admin.register(ApiKey)
class KeyAdmin(ScopedAdmin):
    for_managers = True
    intro = _("Open a key to revoke it. Members make their own keys, on their account page.")
    list_display = ("prefix", "about", "holder", "state", "used", "expires", "maker", "made")
    list_select_related = ("membership__user",)
    buttons = ((_("New key for an agent"), "add"),)
    routes = {
        "change": ("<int:pk>/change/", revoke),
        "add": ("add/", new_agent_key),
        "own": ("own/", new_own_key),
    }

    maker = column(_("Made by"), lambda key: key.created_by or str(_("The operator")))
    made = column(_("Created"), lambda key: moment(key.created_at))
    about = column(_("Label"), lambda key: excerpt(key.label, 40))

    @admin.display(description=_("Acts as"))
    def holder(self, key: ApiKey) -> str:
        if key.membership:
            return _("Member %s") % key.membership
        pattern = _("Agent %s, and its end users") if key.answer_for_users else _("Agent %s")
        return pattern % ", ".join(key.agent_slugs)

    @admin.display(description=_("Status"))
    def state(self, key: ApiKey) -> str:
        if key.revoked_at or key.has_expired:
            return badge("revoked" if key.revoked_at else "expired")
        return str(_("Active"))

    @admin.display(description=_("Last used"))
    def used(self, key: ApiKey) -> str:
        return moment(key.last_used_at) if key.last_used_at else str(_("Not noted"))

    @admin.display(description=_("Expires"))
    def expires(self, key: ApiKey) -> str:
        return moment(key.expires_at) if key.expires_at else str(_("Never"))
