from django.urls import path, re_path, register_converter
from drf_spectacular.views import SpectacularJSONAPIView, SpectacularSwaggerSplitView

from supervaize.api.addresses import SegmentConverter
from supervaize.api.views import (
    agents,
    approvals,
    audit,
    cases,
    declarations,
    erasures,
    files,
    freezing,
    grants,
    health,
    jobs,
    members,
    metrics,
    policies,
    recurrences,
)

register_converter(SegmentConverter, "segment")

_JOB = "v1/jobs/<segment:job_id>"
_CASE = f"{_JOB}/cases/<segment:case_id>"
_REQUEST = "v1/approvals/<segment:request_id>"
_SCHEDULED = (
    "agents/<segment:slug>/workbench/jobs/<segment:job_id>/steps/<segment:case_id>/<int:index>"
)

# The busiest routes come first.
_VIEWS = {
    f"{_CASE}/steps": cases.Steps,
    "v1/approvals": approvals.Requests,
    f"{_REQUEST}/outcome": approvals.RecordOutcome,
    _REQUEST: approvals.OneRequest,
    f"{_REQUEST}/decision": approvals.Decide,
    f"{_REQUEST}/redeem": approvals.RedeemApproval,
    f"{_REQUEST}/resolve": approvals.Resolve,
    f"{_REQUEST}/cancel": approvals.Cancel,
    f"{_REQUEST}/heartbeat": approvals.ReportHeartbeat,
    f"{_REQUEST}/refuse-edit": approvals.ReportRefusedEdit,
    f"{_REQUEST}/reassign": members.Reassign,
    f"{_REQUEST}/comments": members.Comments,
    "v1/members/<segment:username>/cover": members.MemberCover,
    "v1/files": files.Files,
    "v1/files/<segment:file_id>": files.OneFile,
    "v1/jobs": jobs.Jobs,
    _JOB: jobs.OneJob,
    "v1/runs/<segment:job_id>/steps": jobs.RunSteps,
    "v1/grants": grants.Grants,
    "v1/grants/<segment:grant_id>": grants.OneGrant,
    f"{_JOB}/respond": jobs.Respond,
    f"{_JOB}/stop": jobs.Stop,
    f"{_JOB}/dismiss": jobs.Dismiss,
    f"{_JOB}/poll": jobs.Poll,
    f"{_JOB}/status": jobs.Status,
    f"{_JOB}/methods/<segment:name>": jobs.CustomMethod,
    f"{_JOB}/cases": cases.Cases,
    _CASE: cases.OneCase,
    f"{_CASE}/close": cases.Close,
    f"{_CASE}/cancel-scheduled": cases.CancelScheduled,
    f"{_CASE}/steps/<int:index>": cases.OneStep,
    f"{_SCHEDULED}/execute": cases.ExecuteStep,
    f"{_SCHEDULED}/cancel": cases.CancelStep,
    f"{_SCHEDULED}/schedule": cases.RescheduleStep,
    "v1/agents": agents.Agents,
    "v1/agents/<segment:slug>": agents.OneAgent,
    "v1/agents/<segment:slug>/jobs": jobs.AgentJobs,
    "v1/agents/<segment:slug>/webhook-secret": agents.AgentWebhookSecret,
    "v1/agents/<segment:slug>/recurrences": recurrences.Recurrences,
    "v1/agents/<segment:slug>/recurrences/<segment:name>": recurrences.OneRecurrence,
    "v1/agents/<segment:slug>/freeze": freezing.FreezeAgent,
    "v1/agents/<segment:slug>/unfreeze": freezing.UnfreezeAgent,
    "v1/freeze": freezing.FreezeWorkspace,
    "v1/unfreeze": freezing.UnfreezeWorkspace,
    "v1/resume-policies": freezing.ResumePolicies,
    "v1/calls": agents.Calls,
    "v1/calls/claim": agents.ClaimCall,
    "v1/calls/heartbeat": agents.CallHeartbeat,
    "v1/calls/<segment:call_id>": agents.OneCall,
    "v1/calls/<segment:call_id>/result": agents.ReportResult,
    "v1/calls/<segment:call_id>/retry": agents.RetryCall,
    "v1/calls/<segment:call_id>/dismiss": agents.DismissCall,
    "v1/audit": audit.Events,
    "v1/audit/export": audit.Export,
    "v1/erasures": erasures.Erasures,
    "v1/policies": policies.Policies,
    "v1/policies/<segment:name>": policies.OnePolicy,
    "v1/policy-trials": policies.Trials,
    "v1/policy-export": policies.Export,
    "v1/actions": declarations.Declarations,
    "v1/actions/<segment:name>": declarations.OneDeclaration,
}

urlpatterns = [
    *(path(route, view.as_view()) for route, view in _VIEWS.items()),
    path("v1/openapi.json", SpectacularJSONAPIView.as_view(), name="schema"),
    path("v1/docs", SpectacularSwaggerSplitView.as_view(url_name="schema"), name="api-docs"),
    path("metrics", metrics.Metrics.as_view()),
    path("healthz", health.healthz),
    path("readyz", health.readyz),
    re_path(r"^(?:v1|agents)(?:/|$)", health.no_such_route),
]
