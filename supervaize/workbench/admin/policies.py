"""A manager's pages for policies."""

from typing import Any

from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext_lazy as _

from approvals.models import Policy
from approvals.people import people_of
from approvals.policies import budgets, editing, trial, trouble, wording
from approvals.policies.amounts import amounts_of
from supervaize.protocol.errors import Invalid
from supervaize.protocol.policies import Budget
from supervaize.protocol.values import format_decimal
from supervaize.workbench import submissions, viewer
from supervaize.workbench.admin.scoped import ScopedAdmin, excerpt
from supervaize.workbench.pages.policy_form import PolicyForm
from supervaize.workbench.responses import form_page, page, posted, reporting
from supervaize.workbench.templatetags.workbench import badge

_LIST = "admin:approvals_policy_changelist"


def policy_page(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    actor, policy = viewer.actor_of(request), None
    if pk is not None:
        actor, policy = viewer.open_row(request, Policy.objects.all(), pk)
    actor.require_manager("change policies")
    people = people_of(actor.workspace)
    form = PolicyForm(actor.workspace, people, posted(request), policy)

    def state() -> list[Any]:
        return [*Policy.objects.filter(pk=pk or 0).values("revision")]

    if policy and "remove" in request.POST:
        with (
            reporting(request, _("The policy is deleted.")),
            submissions.once(request, actor, state),
        ):
            editing.delete_policy(actor, policy.name)
        return redirect(_LIST)

    context: dict[str, Any] = {
        "version": submissions.version_shown(request, state),
        "title": policy.name if policy else _("New policy"),
        "remove": policy and _("Delete this policy"),
        "sentence": policy and request.method == "GET" and _in_words(policy),
        "warnings": trouble.warnings_about(policy, people) if policy else [],
    }

    def save() -> HttpResponse:
        name = form.cleaned_data["name"]
        draft = Policy(workspace=actor.workspace, name=name, definition=form.rule.as_json())
        draft.members = editing.members_named(form.rule, people)
        warnings = trouble.warnings_about(draft, people)
        if "try" in request.POST:
            tried, results = trial.run(draft)
            context.update(
                is_trial=True,
                tried=tried,
                results=results,
                warnings=warnings,
                sentence=_in_words(draft),
            )
            return page(request, "policy", form=form, **context)
        with submissions.once(request, actor, state):
            actor.workspace.lock()
            if not policy and actor.workspace.policies.filter(name=name).exists():
                raise Invalid.at("name", str(_("Another policy has this name.")))
            editing.save_policy(actor, name, form.rule)
        messages.success(request, _("The policy is saved. It applies to new requests and edits."))
        messages.info(request, _in_words(draft))
        for warning in warnings:
            messages.warning(request, warning)
        return redirect(_LIST)

    return form_page(request, form, save, template="policy", **context)


def _in_words(policy: Policy) -> str:
    return wording.sentence(policy.rule, amounts_of(policy.workspace, policy.rule).describe)


def _usage(policy: Policy, budget: Budget, describe: wording.Describe) -> str:
    stored = (format_decimal(budgets.most_used(policy, budget)), budget.limit)
    used, limit = (wording.amount_in_words(budget, amount, describe) for amount in stored)
    label = _("Most used by one") if budget.per else _("Used")
    return _("%(label)s: %(used)s of %(limit)s") % {"label": label, "used": used, "limit": limit}


@admin.register(Policy)
class PolicyAdmin(ScopedAdmin):
    for_managers = True
    intro = _("When several match, reject beats review, and review beats approve.")
    list_select_related = ("workspace",)
    ordering = ("name",)
    buttons = ((_("New policy"), "add"),)
    routes = {"change": ("<int:pk>/change/", policy_page), "add": ("add/", policy_page)}

    def get_list_display(self, request: HttpRequest) -> Any:
        people = people_of(viewer.actor_of(request).workspace)

        # One column, so that on a phone nothing about a policy is out of sight.
        @admin.display(description=_("What it does"))
        def does(policy: Policy) -> str:
            rule, amounts = policy.rule, amounts_of(policy.workspace, policy.rule)
            said = excerpt(wording.sentence(rule, amounts.describe), 600)
            lines = [said if rule.enabled else _("Not in force: %s") % said]
            if rule.budget:
                lines.append(_usage(policy, rule.budget, amounts.as_input))
            if cause := trouble.trouble_with(policy, people):
                lines.append(format_html("{} {}", badge("unmeetable"), excerpt(cause, 300)))
            return format_html_join("", '<p class="text">{}</p>', zip(lines))

        return ("name", does)
