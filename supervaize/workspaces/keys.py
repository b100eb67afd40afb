"""Making, checking and revoking API keys."""

import hashlib
import logging
import secrets
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.db import DatabaseError
from django.db.models import QuerySet
from django.dispatch import Signal
from django.utils import timezone

from supervaize.db import transactions
from supervaize.db.prepared import Prepared
from supervaize.protocol import limits
from supervaize.protocol.errors import Forbidden, Invalid, Unauthorized
from supervaize.protocol.values import format_optional_time, format_time
from supervaize.workspaces import rules
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail
from supervaize.workspaces.models import DAYS_FROM_SIGN_ON, ApiKey, Membership

logger = logging.getLogger(__name__)

# Sent inside the transaction that makes a key.
key_made = Signal()

MOST_DAYS = 3650
WARNING = timedelta(days=14)
_IN_USE_FOR = timedelta(days=30)
_USE_NOTED_EVERY = timedelta(minutes=5)


def create_user_key(
    actor: Actor, membership: Membership, *, label: str = "", days: float | None = None
) -> str:
    if not actor.is_installation and actor.membership != membership:
        raise Forbidden("Only the user, or the operator at the command line, can make their key.")
    return _create(actor, label, days, membership=membership)


def create_agent_key(
    actor: Actor,
    slugs: Sequence[str],
    *,
    answer_for_users: bool = False,
    label: str = "",
    days: float | None = None,
) -> str:
    actor.require_manager("make an agent's key")
    return _create(
        actor,
        label,
        days,
        agent_slugs=list(dict.fromkeys(slugs)),
        answer_for_users=answer_for_users,
    )


@transactions.atomic()
def revoke_key(actor: Actor, key: ApiKey) -> None:
    if actor.membership is None or key.membership != actor.membership:
        actor.require_manager("revoke another's key")
    actor.workspace.lock()
    if actor.workspace.keys.filter(pk=key.pk, revoked_at=None).update(revoked_at=timezone.now()):
        trail.record(actor, "key.revoked", key.prefix)


def agent_keys_made_by(membership: Membership) -> QuerySet[ApiKey]:
    """The live agents' keys that a member made, and so may have kept a copy of."""
    live = ApiKey.objects.filter(
        workspace=membership.workspace_id, membership=None, revoked_at=None
    )
    return live.filter(created_by=str(membership)).order_by("pk")


@Prepared
def _live_key(hashed: str) -> QuerySet[ApiKey]:
    keys = ApiKey.objects.select_related("workspace", "membership__user")
    return keys.filter(digest=hashed, revoked_at=None).annotate(
        rules_version=rules.version_of_its_workspace()
    )


def authenticate(token: str) -> Actor:
    key: Any = _live_key.first(digest(token))
    if key is None:
        raise Unauthorized("This API key is unknown or has been revoked.")
    if key.has_expired:
        raise Unauthorized(f"This API key expired at {format_time(key.expires_at)}.")
    _note_use(key)
    key.workspace.rules_version = key.rules_version
    if key.membership is None:
        return _agent_of(key)
    if not key.membership.user.is_active:
        raise Unauthorized("This API key's user has been deactivated.")
    if key.membership.has_lapsed:
        cause = f"it lasts {DAYS_FROM_SIGN_ON} days from their last single sign-on"
        raise Unauthorized(f"Groups give this key's user their access, so {cause}. Sign on again.")
    key.membership.workspace = key.workspace
    return Actor.member(key.membership, "api_key")


def former_agent(token: str) -> Actor | None:
    """Who an agent's key was, even if it has been revoked or has expired."""
    key = ApiKey.objects.filter(digest=digest(token), membership=None).first()
    return _agent_of(key) if key else None


def _agent_of(key: ApiKey) -> Actor:
    actor = Actor.agent(key.workspace, *key.agent_slugs, answer_for_users=key.answer_for_users)
    return replace(actor, key_prefix=key.prefix)


def _note_use(key: ApiKey) -> None:
    now = timezone.now()
    if key.last_used_at and now - key.last_used_at < _USE_NOTED_EVERY:
        return
    try:
        ApiKey.objects.filter(pk=key.pk, last_used_at=key.last_used_at).update(last_used_at=now)
    except DatabaseError as error:
        # Reading goes on while the disk is full, or the database is read-only.
        logger.warning("The use of key %s was not noted: %s", key.prefix, error)


def expiring(keys: QuerySet[ApiKey]) -> QuerySet[ApiKey]:
    """The keys that are in use and will soon expire, or have just done so."""
    now = timezone.now()
    soon = keys.filter(revoked_at=None, expires_at__range=(now - timedelta(days=1), now + WARNING))
    return soon.filter(last_used_at__gte=now - _IN_USE_FOR).order_by("expires_at")


def digest(token: str) -> str:
    # Keys are 256 random bits, so a fast unkeyed hash is enough, and survives secret rotation.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


@transactions.atomic()
def _create(actor: Actor, label: str, days: float | None, **holder: Any) -> str:
    if len(label := label.strip()) > limits.ID_LENGTH or not label.isprintable():
        raise Invalid.at("label", f"Use up to {limits.ID_LENGTH} printable characters.")
    if days is not None and not 0 < days <= MOST_DAYS:
        raise Invalid.at("expires_in", f"Give more than 0 days, and at most {MOST_DAYS}.")
    holder |= {"label": label, "expires_at": days and timezone.now() + timedelta(days=days)}
    prefix = f"svz_{secrets.token_hex(5)}"
    token = f"{prefix}_{secrets.token_hex(32)}"
    key = actor.workspace.keys.create(
        prefix=prefix, digest=digest(token), created_by=str(actor.membership or ""), **holder
    )
    trail.record(
        actor,
        "key.created",
        prefix,
        user=str(key.membership) if key.membership else None,
        agents=key.agent_slugs,
        answer_for_users=key.answer_for_users,
        label=label,
        expires_at=format_optional_time(key.expires_at),
    )
    key_made.send(None, key=key)
    return token
