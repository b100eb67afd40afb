"""A manager's page for erasing, which shows what will go before it goes."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext_lazy as _
from django.views.decorators.debug import sensitive_post_parameters

from cases.models import Case
from supervaize.operations.erasing import erasures
from supervaize.operations.models import UnfinishedErasure
from supervaize.protocol.erasures import Erase
from supervaize.workbench import viewer
from supervaize.workbench.inputs import NumberField
from supervaize.workbench.responses import form_page, page, posted

_SHOWN = 100
_LINES = {"rows": 2, "autocomplete": "off"}


class EraseForm(forms.Form):
    matching = forms.CharField(
        label=_("All that holds one of these texts"),
        help_text=_("One on each line, such as an email address, a name or an IBAN."),
        required=False,
        widget=forms.Textarea(_LINES),
    )
    requests = forms.CharField(
        label=_("Or these requests"),
        help_text=_("One id on each line."),
        required=False,
        widget=forms.Textarea(_LINES),
    )
    older_than_days = NumberField(
        _("Or all that ended over this many days ago"), whole=True, most=36_500
    )
    reason = forms.CharField(
        label=_("Why"),
        help_text=_("This stays in the audit trail, so name nobody. A ticket's number will do."),
    )

    def clean(self) -> None:
        ways = ("matching", "requests", "older_than_days")
        if not self.errors and sum(bool(self.cleaned_data[way]) for way in ways) != 1:
            raise forms.ValidationError(_("Fill in one of the first three."))

    def order(self) -> Erase:
        said = dict(self.cleaned_data)
        for name in ("matching", "requests"):
            said[name] = [line.strip() for line in said[name].splitlines() if line.strip()] or None
        return Erase.read(said)


@sensitive_post_parameters()
def show(request: HttpRequest) -> HttpResponse:
    actor, form = viewer.manager_of(request), EraseForm(posted(request))
    title = _("Erase")

    def go_on() -> HttpResponse:
        erasure = erasures.prepare(actor, form.order())
        # The button carries what its page showed, so it erases nothing else.
        if is_confirmed := request.POST.get("confirmed") == erasure.fingerprint:
            erasures.carry_out(actor, erasure)
        context: dict[str, Any] = {
            "title": title,
            "counts": erasure.record,
            "left": erasure.left[:_SHOWN],
        }
        if is_confirmed:
            return page(request, "erase", form=EraseForm(), is_done=True, **context)
        if "confirmed" in request.POST:
            messages.warning(request, _("What would go has changed, so nothing was erased."))
        is_unfinished = UnfinishedErasure.objects.filter(workspace=actor.workspace).exists()
        ids = list(erasure.plan.requests)[:_SHOWN]
        live = actor.workspace.requests.filter(approval_request_id__in=ids, is_latest=True)
        by_id = {one.approval_request_id: one for one in live.only("title", "approval_request_id")}
        cases = Case.objects.filter(pk__in=erasure.plan.cases[:_SHOWN], implicit=False)
        return page(
            request,
            "erase",
            form=form,
            fingerprint=erasure.fingerprint
            if any(erasure.plan.counts.values()) or is_unfinished
            else "",
            is_unfinished=is_unfinished,
            requests=[(one, by_id.get(one)) for one in ids],
            cases=cases.only("name"),
            **context,
        )

    return form_page(request, form, go_on, template="erase", title=title)
