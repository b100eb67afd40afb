"""A manager's pages for declared actions, and the page of a revision, which any member may read."""

from typing import Any

from django.contrib import admin, messages
from django.db.models import Max, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _
from django.views.decorators.debug import sensitive_post_parameters

from approvals.actions import paths
from approvals.declarations import editing
from approvals.declarations.outline import Argument, Outline
from approvals.models import ApprovalRequest, Declaration
from approvals.policies.warnings import about_declaration
from supervaize.operations.approvals import declaring
from supervaize.protocol import exact_json
from supervaize.protocol.errors import Invalid
from supervaize.workbench import submissions, text, viewer
from supervaize.workbench.admin.scoped import ScopedAdmin, column, excerpt
from supervaize.workbench.pages.managing import declaration_form
from supervaize.workbench.responses import form_page, page, posted, reporting
from supervaize.workspaces.access import Actor
from supervaize.workspaces.models import Workspace

_LIST = "admin:approvals_declaration_changelist"
_VERSIONS_SHOWN, _LOOKED_THROUGH, _SUGGESTED = 50, 1000, 20


@sensitive_post_parameters()
def declaration_page(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    actor, stored = viewer.actor_of(request), None
    if pk is not None:
        # Any of its revisions names the action, so an address outlasts a change.
        actor, named = viewer.open_row(request, Declaration.objects.all(), pk)
        stored = editing.find_declaration(actor, named.name)
    actor.require_manager("declare actions")

    def state() -> list[Any]:
        in_force = actor.workspace.declarations.in_force()
        return [*in_force.filter(name=stored.name).values("revision")] if stored else []

    if stored and "remove" in request.POST:
        with reporting(request, _("The declaration is deleted.")):
            with submissions.once(request, actor, state):
                editing.delete(actor, stored.name)
            declaring.withdraw_unsent(actor, stored.name)
        return redirect(_LIST)

    start = editing.record_of(stored) if stored else _suggestion(request, actor)
    form = declaration_form.DeclarationForm(actor.workspace, posted(request), start)

    def save() -> HttpResponse:
        name = form.cleaned_data["name"] if stored is None else stored.name
        try:
            with submissions.once(request, actor, state):
                if not stored and actor.workspace.declarations.in_force().filter(name=name):
                    raise Invalid.at("name", str(_("This action is declared already.")))
                saved, _before = editing.save(actor, name, form.declaration())
        except Invalid as error:
            raise form.placed(error) from None
        declaring.withdraw_unsent(actor, name)
        messages.success(request, _("The action is declared."))
        for warning in about_declaration(saved):
            messages.warning(request, warning)
        return redirect(saved)

    versions = actor.workspace.declarations.kept().filter(name=stored.name if stored else "")
    return form_page(
        request,
        form,
        save,
        template="declaration",
        title=excerpt(stored.name) if stored else _("Declare an action"),
        version=submissions.version_shown(request, state),
        versions=versions.defer("definition").order_by("-revision")[:_VERSIONS_SHOWN],
        is_suggested=start and not stored,
        submit=_("Save"),
        remove=stored and _("Delete this declaration"),
    )


def version_page(request: HttpRequest, pk: int) -> HttpResponse:
    actor, saved = viewer.open_row(request, Declaration.objects.kept(), pk)
    shape = saved.shape
    record = editing.record_of(saved) if actor.is_manager else saved.definition
    return page(
        request,
        "declaration_version",
        title=excerpt(saved, 250),
        saved=saved,
        sentence=declaration_form.described(saved),
        arguments=[
            (one, _unit_of(one), _is_editable(one, shape.editable))
            for one in Outline(shape.arguments_schema).arguments()
        ],
        definition=text.long_text(exact_json.dumps(record, indent=2)),
        current=actor.workspace.declarations.in_force().filter(name=saved.name).first(),
    )


def _suggestion(request: HttpRequest, actor: Actor) -> dict[str, Any]:
    pk = request.GET.get("request", "")
    if not (pk.isascii() and pk.isdecimal() and len(pk) < 19):
        return {}
    asked = actor.workspace.requests.exclude(action_name="").filter(pk=pk).first()
    return declaration_form.suggested_by(asked) if asked else {}


def _unit_of(argument: Argument) -> str:
    if (money := argument.money) is None:
        return ""
    currency = money.get("currency") or _("an unknown currency")
    if holder := money.get("currency_from"):
        currency = _("the currency in “%s”") % holder
    if money.get("minor_units"):
        return _("Money, in minor units (such as cents) of %s") % currency
    return _("Money, in whole units of %s") % currency


def _is_editable(argument: Argument, editable: list[str]) -> bool:
    parts = argument.path.split(".")
    rows = tuple(0 if part == paths.EACH else part for part in parts)
    return any(paths.overlaps(tuple(path.split(".")), rows) for path in editable)


def _undeclared(workspace: Workspace) -> list[dict[str, Any]]:
    """The latest request of each recent action that has no declaration."""
    recent = workspace.requests.exclude(action_name="").order_by("-pk").values("pk")
    declared = workspace.declarations.in_force().values("name")
    asked = ApprovalRequest.objects.filter(pk__in=recent[:_LOOKED_THROUGH])
    latest = asked.exclude(action_name__in=declared).values("action_name").annotate(last=Max("pk"))
    return [dict(row) for row in latest.order_by("-last")[:_SUGGESTED]]


@admin.register(Declaration)
class DeclarationAdmin(ScopedAdmin):
    for_managers = True
    intro = _(
        "A declared action has your titles and units, whatever an agent says. The server can also "
        "run it, so that no agent holds its credential."
    )
    change_list_template = "workbench/declaration_list.html"
    list_display = ("called", "runs")
    ordering = ("name",)
    buttons = ((_("Declare an action"), "add"),)
    routes = {
        "change": ("<int:pk>/change/", declaration_page),
        "add": ("add/", declaration_page),
        "version": ("versions/<int:pk>/", version_page),
    }

    called = column(_("Name"), lambda declared: excerpt(declared.name))
    runs = column(_("Who runs it"), lambda one: excerpt(declaration_form.described(one), 300))

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).filter(is_current=True).defer("definition")

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        undeclared = _undeclared(viewer.manager_of(request).workspace)
        return super().changelist_view(request, {"undeclared": undeclared})
