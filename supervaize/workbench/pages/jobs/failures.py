"""A manager's choices for a failure: try it again, or dismiss it."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy
from django.views.decorators.http import require_POST

from cases import freezes
from cases.models import Job
from scheduling.models import Work
from supervaize.operations.work import failures, schedule
from supervaize.workbench import viewer
from supervaize.workbench.responses import back, form_page, page, posted, reporting
from supervaize.workspaces import rules


class NoteForm(forms.Form):
    note = forms.CharField(label=gettext_lazy("Why it needs no more attention"), max_length=1000)


@require_POST
def retry(request: HttpRequest, pk: int) -> HttpResponse:
    actor, work = viewer.open_row(request, Work.objects.all(), pk)
    actor.require_manager("retry failed work")
    is_sure = "again" in request.POST
    if work.is_retryable and not is_sure and (successor := schedule.successor_of(work)):
        return page(request, "retry_again", title=_("Do it twice?"), work=work, successor=successor)
    if freezes.in_force(rules.current(actor.workspace)):
        said = _("It will be tried again. If its agent is frozen, it waits until that ends.")
    else:
        said = _("It will be tried again now.")
    with reporting(request, said):
        if "early" in request.POST:
            schedule.try_now(actor, work)
        else:
            schedule.retry(actor, work, even_if_started_again=is_sure)
    if is_sure:
        return redirect("admin:scheduling_work_change", pk)
    return back(request, reverse("admin:scheduling_work_changelist"))


def dismiss(request: HttpRequest, pk: int, model: type[Job | Work]) -> HttpResponse:
    rows: Any = model.objects.all()
    actor, failed = viewer.open_row(request, rows, pk)
    actor.require_manager("dismiss a failure")
    form = NoteForm(posted(request))

    def save() -> HttpResponse:
        if isinstance(failed, Job):
            failures.dismiss_job(actor, failed.job_id, form.cleaned_data["note"])
        else:
            failures.dismiss_work(actor, failed, form.cleaned_data["note"])
        messages.success(request, _("It is dismissed."))
        return redirect("admin:overview")

    intro = _("It stays failed, and no longer shows under Needs attention. Nothing runs.")
    title = _("Dismiss this failure")
    return form_page(request, form, save, title=title, subject=failed, intro=intro, submit=title)
