"""A job's grants on its page: what each has approved, and ending one."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils.translation import gettext as _
from django.views.decorators.http import require_POST

from approvals.models import ApprovalRequest, Grant
from cases.models import Job
from supervaize.operations.approvals import granting
from supervaize.workbench import viewer
from supervaize.workbench.responses import reporting

_GRANTS, _REQUESTS = 10, 5


def listed(job: Job) -> list[tuple[Grant, list[ApprovalRequest]]]:
    """Those in force and then the latest others, each with the last requests that it approved."""
    latest = [*job.grants.order_by("-pk")[:_GRANTS]]
    grants = dict.fromkeys([*(job.grants.in_force().order_by("-pk") if latest else ()), *latest])
    approved = job.requests.defer("payload", "description", "form").order_by("-pk")
    return [(one, [*approved.filter(grant_id=one.public_id)[:_REQUESTS]]) for one in grants]


@require_POST
def end(request: HttpRequest, pk: int, grant_id: str) -> HttpResponse:
    actor, job = viewer.open_row(request, Job.objects.all(), pk)
    with reporting(request, _("The grant has ended. A person decides the next request.")):
        granting.end_grant(actor, grant_id)
    return redirect("admin:cases_job_change", job.pk)
