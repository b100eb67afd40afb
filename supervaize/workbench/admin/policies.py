"""A manager's pages for policies."""

from typing import Any

from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext_lazy as _

from approvals.models import Policy
from approvals.policies import editing, matching
from approvals.requirements import Requirement, people_of
from supervaize.protocol.errors import Invalid
from supervaize.protocol.policies import Effect, PolicyRule
from supervaize.protocol.statuses import RequestKind
from supervaize.workbench import submissions, viewer
from supervaize.workbench.admin.scoped import ScopedAdmin, excerpt
from supervaize.workbench.pages.policy_form import EFFECTS, PolicyForm, conditions_in_words
from supervaize.workbench.responses import form_page, page, posted
from supervaize.workspaces.access import Actor

_LIST = "admin:approvals_policy_changelist"
_TRIED = 100


def policy_page(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    actor, policy = viewer.actor_of(request), None
    if pk is not None:
        actor, policy = viewer.open_row(request, Policy.objects.all(), pk)
    actor.require_manager("change policies")
    if policy and "remove" in request.POST:
        editing.delete_policy(actor, policy.name)
        messages.success(request, _("The policy is deleted."))
        return redirect(_LIST)
    form = PolicyForm(actor.workspace, posted(request), policy)

    def state() -> list[Any]:
        return [*Policy.objects.filter(pk=pk or 0).values("revision")]

    context: dict[str, Any] = {
        "version": submissions.version_shown(request, state),
        "title": policy.name if policy else _("New policy"),
        "remove": policy and _("Delete this policy"),
    }

    def save() -> HttpResponse:
        name = form.cleaned_data["name"]
        if "try" in request.POST:
            return page(request, "policy", form=form, **context, **_trial(actor, form))
        with submissions.once(request, actor, state):
            if not policy and actor.workspace.policies.filter(name=name).exists():
                raise Invalid.at("name", str(_("Another policy has this name.")))
            editing.save_policy(actor, name, form.rule)
        messages.success(request, _("The policy is saved. It applies to new requests and edits."))
        if warning := _warning_about(actor, form.rule):
            messages.warning(request, warning)
        return redirect(_LIST)

    return form_page(request, form, save, template="policy", **context)


def _warning_about(actor: Actor, rule: PolicyRule) -> str:
    if not rule.enabled:
        return ""
    if rule.effect == Effect.REJECT and rule.conditions and not rule.action:
        return str(_("It names no action, so it also rejects approvals that lack these arguments."))
    if rule.effect != Effect.REVIEW:
        is_boundless = not (rule.agent or rule.action or rule.conditions)
        return str(_("It has no conditions, so it matches every approval.")) if is_boundless else ""
    needed = Requirement(**dict(rule.reviewers or ()), quorum=rule.quorum or 1)
    people = people_of(actor.workspace).values()
    able = sum(person.may_decide and needed.admits(person) for person in people)
    warning = _(
        "It needs %(quorum)d people and has %(able)d, so what it matches cannot be asked yet."
    )
    return warning % {"quorum": needed.quorum, "able": able} if able < needed.quorum else ""


def _trial(actor: Actor, form: PolicyForm) -> dict[str, Any]:
    draft = Policy(name=form.cleaned_data["name"], definition=form.rule.as_json())
    approvals = actor.workspace.requests.filter(kind=RequestKind.APPROVAL).select_related("agent")
    recent = list(approvals.defer("payload", "description", "form").order_by("-pk")[:_TRIED])
    for request in recent:
        request.arguments = request.proposed_arguments
    matched = [(item, found) for item in recent if (found := matching.match(item, draft))]
    return {"is_trial": True, "tried": len(recent), "matched": matched}


@admin.register(Policy)
class PolicyAdmin(ScopedAdmin):
    for_managers = True
    intro = _("When several match, reject beats review, and review beats approve.")
    list_display = ("name", "when", "then")
    list_select_related = ("workspace",)
    ordering = ("name",)
    buttons = ((_("New policy"), "add"),)
    routes = {"change": ("<int:pk>/change/", policy_page), "add": ("add/", policy_page)}

    @admin.display(description=_("When"))
    def when(self, policy: Policy) -> str:
        rule = policy.rule
        parts = [rule.agent, rule.action or str(_("any approval"))]
        parts += conditions_in_words(policy.workspace, rule)
        return excerpt(" · ".join(filter(None, parts)), 240)

    @admin.display(description=_("Then"))
    def then(self, policy: Policy) -> str:
        rule = policy.rule
        if not rule.enabled:
            return str(_("Nothing: it is not in force"))
        if rule.effect != Effect.REVIEW:
            return str(EFFECTS[rule.effect])
        names = rule.reviewers.teams + rule.reviewers.users if rule.reviewers else []
        pattern = (
            _("%(count)d of %(who)s, not the requester")
            if rule.four_eyes
            else _("%(count)d of %(who)s")
        )
        return pattern % {"count": rule.quorum or 1, "who": ", ".join(names) or _("all reviewers")}
