"""The signed webhook by which an outside approval service decides."""

import hashlib
import hmac
import re
from datetime import datetime
from typing import Any

from django.http import HttpRequest
from django.utils import timezone

from approvals import eligibility
from approvals.models import ApprovalRequest
from supervaize.compat import lenient_json, views
from supervaize.compat.models import ApprovalWebhook, Pause
from supervaize.db import encryption, transactions
from supervaize.operations.approvals import deciding, ending, requests
from supervaize.operations.models import Receipt
from supervaize.protocol import exact_json, limits
from supervaize.protocol.approvals import Decision
from supervaize.protocol.errors import Forbidden, Invalid, TooLarge, Unauthorized, Unavailable
from supervaize.protocol.statuses import RequestStatus
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail
from supervaize.workspaces.models import Workspace

_HEADERS = ("X-Hax-Signature", "X-Webhook-Signature", "X-Hub-Signature-256")
_SIGNATURE = re.compile(r"(?:t=(\d{1,12}),\s*v1=|sha256=)?([0-9a-f]{64})", re.ASCII | re.IGNORECASE)
_SKEW_SECONDS = 300
_SERVICE = "approval-service"
_SYNONYMS = {
    **dict.fromkeys(("approved", "approve", "continue", "confirm"), "approved"),
    **dict.fromkeys(("rejected", "reject", "deny", "abort", "cancel"), "rejected"),
    "request_changes": "request_changes",
    "expired": "expired",
}


@transactions.atomic()
def set_secret(actor: Actor, secret: str | None) -> None:
    actor.require_manager("set the approval webhook's secret")
    trail.record(
        actor, f"approval_webhook.{'enabled' if secret else 'disabled'}", actor.workspace.slug
    )
    ApprovalWebhook.objects.filter(workspace=actor.workspace).delete()
    if secret:
        encrypted = encryption.encrypt(secret)
        ApprovalWebhook.objects.create(workspace=actor.workspace, encrypted_secret=encrypted)


@views.route("POST")
def receive(request: HttpRequest) -> dict[str, Any]:
    if len(request.body) > limits.ITEM_BYTES:
        raise TooLarge("The body is over 1 MiB.")
    workspaces, signed_at, signature = _signed_by(request)
    body = views.body_of(request)
    their_id, decision, feedback = _read(body)
    found, is_shared = _find(workspaces, their_id)
    actor = Actor(found.workspace, _SERVICE)
    with transactions.atomic():
        job, asked = requests.lock_request(actor, found.approval_request_id)
        _require_open_to_outsiders(asked)
        # A message names only an id, so one made for an earlier use of it must not decide this.
        made_at = min(signed_at or 0, _created_at(body))
        is_early = (asked.round > 1 or is_shared) and made_at < int(asked.created_at.timestamp())
        message = [body["id"], their_id] if "data" in body and body.get("id") else signature
        digest = exact_json.fingerprint([_SERVICE, actor.workspace.slug, message])
        _, is_new = Receipt.objects.get_or_create(workspace=actor.workspace, digest=digest)
        if not (asked.is_pending and is_new):
            return {
                "status": "already_processed",
                "execution_id": job.job_id,
                "approval_status": asked.status,
            }
        if is_early:
            raise Forbidden(
                "This id was used before. Send a new message with the time of the decision in "
                "createdAt, signed as t=…,v1=…."
            )
        if decision == "expired":
            ending.end_request(Actor.system(job.workspace), job, asked, RequestStatus.EXPIRED)
        else:
            said = {"decision": decision, "feedback": feedback, "revision": asked.revision}
            deciding.decide_as_outsider(actor, job, asked, Decision.read(said), _SERVICE)
    return {
        "status": "processed",
        "execution_id": job.job_id,
        "decision": decision,
        "new_status": "running",
    }


def _signed_by(request: HttpRequest) -> tuple[list[Workspace], int | None, str]:
    """The workspaces whose secret signed this, with the signature's time and value.

    The address names no workspace, so the secret that fits does.
    """
    webhooks = list(ApprovalWebhook.objects.select_related("workspace"))
    if not webhooks:
        raise Unavailable("No workspace has enabled the approval webhook.", code="not_enabled")
    header = next((request.headers[name] for name in _HEADERS if name in request.headers), "")
    parts = _SIGNATURE.fullmatch(header.strip())
    if parts is None or (
        parts[1] and abs(timezone.now().timestamp() - int(parts[1])) > _SKEW_SECONDS
    ):
        raise Unauthorized("The signature is missing, malformed or more than 5 minutes off.")
    signed, signature = (
        (f"{parts[1]}.".encode() if parts[1] else b"") + request.body,
        parts[2].lower(),
    )

    def fits(webhook: ApprovalWebhook) -> bool:
        secret = encryption.decrypt(webhook.encrypted_secret).encode()
        return hmac.compare_digest(hmac.new(secret, signed, hashlib.sha256).hexdigest(), signature)

    if workspaces := [webhook.workspace for webhook in webhooks if fits(webhook)]:
        return workspaces, int(parts[1]) if parts[1] else None, signature
    raise Unauthorized("The signature is wrong.")


def _read(body: dict[str, Any]) -> tuple[str, str, str]:
    data = lenient_json.object_of(body.get("data")) or body
    response = lenient_json.object_of(data.get("response")) or {}
    word = data.get("decision") or response.get("decision") or response.get("action")
    decision = "expired" if body.get("type") == "expired" else _SYNONYMS.get(str(word).lower())
    if decision is None:
        raise Invalid.at("decision", f"Send one of: {', '.join(_SYNONYMS)}.")
    if not data.get("requestId"):
        raise Invalid.at("requestId", "This key is required.")
    feedback = lenient_json.text_of(data.get("feedback") or response.get("feedback")) or ""
    return str(data["requestId"]), decision, feedback


def _created_at(body: dict[str, Any]) -> float:
    """When the message was first made, or 0. A retry of it is signed anew, but keeps this time."""
    try:
        return datetime.fromisoformat(str(body.get("createdAt"))).timestamp()
    except (ValueError, OverflowError):
        return 0


def _find(workspaces: list[Workspace], their_id: str) -> tuple[ApprovalRequest, bool]:
    """The request, and whether another node has used the same id."""
    latest = ApprovalRequest.objects.filter(workspace__in=workspaces, is_latest=True)
    paused = Pause.objects.filter(request__in=latest, their_id=their_id).values("request")
    named = [*latest.filter(approval_request_id=their_id), *latest.filter(pk__in=paused)]
    found: dict[int, ApprovalRequest] = {
        item.pk: item for item in named if "approval_request_url" in item.as_asked
    }
    pending = [item for item in found.values() if item.is_pending]
    if not found:
        raise requests.not_found(their_id)
    if len(pending) > 1:
        raise Invalid.at("requestId", "Several pending requests have this id.")
    return (pending or list(found.values()))[0], len(found) > 1


def _require_open_to_outsiders(asked: ApprovalRequest) -> None:
    if "approval_request_url" not in asked.as_asked:
        raise requests.not_found(asked.approval_request_id)
    if eligibility.needs_members(asked) or asked.owner_user_id:
        raise Forbidden(
            "This request needs particular people, so no outside service can decide it."
        )
