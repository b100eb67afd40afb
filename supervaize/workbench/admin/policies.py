"""A manager's pages for policies, and the page of a rule as it was, which any member may read."""

from typing import Any

from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext_lazy as _

from approvals.actions.money import Amount
from approvals.models import Policy, PolicyVersion
from approvals.policies import budgets, editing, trial, wording
from approvals.policies.drafts import Drafts
from approvals.policies.remainders import remainders_of
from approvals.policies.trouble import Troubles
from supervaize.protocol import exact_json
from supervaize.protocol.errors import Invalid
from supervaize.protocol.policies import Budget
from supervaize.workbench import submissions, text, viewer
from supervaize.workbench.admin.scoped import ScopedAdmin, excerpt
from supervaize.workbench.pages.managing.policy_form import PolicyForm
from supervaize.workbench.responses import form_page, page, posted, reporting
from supervaize.workbench.templatetags.workbench import badge

_LIST = "admin:approvals_policy_changelist"
_VERSIONS_SHOWN = 50


def policy_page(request: HttpRequest, pk: int | None = None) -> HttpResponse:
    actor, policy = viewer.actor_of(request), None
    if pk is not None:
        actor, policy = viewer.open_row(request, Policy.objects.all(), pk)
    actor.require_manager("change policies")

    def state() -> list[Any]:
        return [*Policy.objects.filter(pk=pk or 0).values("revision")]

    if policy and "remove" in request.POST:
        with (
            reporting(request, _("The policy is deleted.")),
            submissions.once(request, actor, state),
        ):
            editing.delete_policy(actor, policy.name)
        return redirect(_LIST)

    suggested = {key: request.GET.get(key) for key in ("agent", "action", "fallback")}
    form = PolicyForm(actor.workspace, posted(request), policy, suggested)
    context: dict[str, Any] = {
        "version": submissions.version_shown(request, state),
        "title": policy.name if policy else _("New policy"),
        "remove": policy and _("Delete this policy"),
    }
    if policy:
        versions = actor.workspace.policy_versions.kept().filter(name=policy.name)
        context["versions"] = versions.defer("definition").order_by("-revision")[:_VERSIONS_SHOWN]
    if policy and request.method == "GET":
        context |= _explained(policy)
    if form.added:
        form.show_the_added_row()
        return page(request, "policy", form=form, **context)

    def save() -> HttpResponse:
        name = form.cleaned_data["name"]
        if "try" in request.POST:
            draft = Drafts(actor.workspace).of(name, form.rule)
            tried, results = trial.try_on_recent(draft)
            context.update(_explained(draft), is_trial=True, tried=tried, results=results)
            return page(request, "policy", form=form, **context)
        with submissions.once(request, actor, state):
            if not policy and actor.workspace.policies.filter(name=name).exists():
                raise Invalid.at("name", str(_("Another policy has this name.")))
            saved, _is_new = editing.save_policy(actor, name, form.rule)
        messages.success(request, _("The policy is saved."))
        messages.info(request, wording.sentence(saved.rule))
        for warning in editing.warnings_about(saved):
            messages.warning(request, warning)
        return redirect(_LIST)

    return form_page(request, form, save, template="policy", **context)


def version_page(request: HttpRequest, pk: int) -> HttpResponse:
    actor, version = viewer.open_row(request, PolicyVersion.objects.kept(), pk)
    return page(
        request,
        "policy_version",
        title=str(version),
        saved=version,
        sentence=wording.sentence(version.rule),
        definition=text.long_text(exact_json.dumps(version.definition, indent=2)),
        policy=actor.workspace.policies.filter(name=version.name).first(),
    )


def _explained(policy: Policy) -> dict[str, Any]:
    return {"sentence": wording.sentence(policy.rule), "warnings": editing.warnings_about(policy)}


def _usage(policy: Policy, budget: Budget) -> str:
    def shown(number: Any, currency: str) -> str:
        return wording.amount_in_words(budget, Amount(number, currency))

    each = (
        _("%(used)s of %(limit)s")
        % {"used": shown(used, currency), "limit": shown(budget.limits[currency], currency)}
        for currency, used in budgets.most_used(policy, budget).items()
    )
    return f"{_('Most used by one') if budget.per else _('Used')}: {'; '.join(each)}"


@admin.register(Policy)
class PolicyAdmin(ScopedAdmin):
    for_managers = True
    intro = _("When several match, reject beats review, and review beats approve.")
    change_list_template = "workbench/policy_list.html"
    list_select_related = ("workspace",)
    ordering = ("name",)
    buttons = ((_("New policy"), "add"),)
    routes = {
        "change": ("<int:pk>/change/", policy_page),
        "add": ("add/", policy_page),
        "version": ("versions/<int:pk>/", version_page),
    }

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        policies = viewer.manager_of(request).workspace.policies.all()
        return super().changelist_view(request, {"remainders": remainders_of(policies)})

    def get_list_display(self, request: HttpRequest) -> Any:
        troubles = Troubles(viewer.actor_of(request).workspace)

        # One column, so that on a phone nothing about a policy is out of sight.
        @admin.display(description=_("What it does"))
        def does(policy: Policy) -> str:
            rule = policy.rule
            said = excerpt(wording.sentence(rule), 600)
            lines = [said if rule.enabled else _("Not in force: %s") % said]
            if rule.budget:
                lines.append(_usage(policy, rule.budget))
            for trouble in troubles.of(policy):
                lines.append(
                    format_html("{} {}", badge(trouble.badge), excerpt(trouble.words, 400))
                )
            return format_html_join("", '<p class="text">{}</p>', zip(lines))

        return ("name", does)
