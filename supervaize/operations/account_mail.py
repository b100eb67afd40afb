"""Mail that is about no request: a forgotten password, and a key that will soon expire."""

from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.contrib.auth.tokens import default_token_generator
from django.core.cache import cache
from django.dispatch import receiver
from django.utils import timezone
from django.utils.translation import gettext as _

from approvals.notifications import mail
from approvals.people import people_of
from scheduling import queue
from scheduling.models import MAIL, Work, WorkKind
from supervaize.db import transactions
from supervaize.workspaces import keys, logins
from supervaize.workspaces.models import ApiKey, Workspace

_RESET_EVERY_SECONDS = 60


@transactions.atomic()
def ask_for_reset(typed: str) -> None:
    """Queue a link for each login that this names. A worker sends it, so no delay gives it away."""
    typed = typed.strip()
    by_address = logins.reached_at(typed)
    for user in by_address or filter(None, [logins.login_named(typed)]):
        member = user.memberships.order_by("pk").first()
        if member and _may_reset(user) and cache.add(f"reset:{user.pk}", 1, _RESET_EVERY_SECONDS):
            logins.audit(user, "login.reset_asked")
            for address in sorted(logins.addresses_of(user)):
                if not by_address or address.casefold() == typed.casefold():
                    target = _("Password reset for %s") % user
                    _queue(member.workspace, target, user=user.pk, email=address)


@receiver(keys.key_made)
def _plan_warning(key: ApiKey, **_others: Any) -> None:
    if key.expires_at:
        lead = min(keys.WARNING, (key.expires_at - key.created_at) / 2)
        _queue(key.workspace, _("Expiry of key %s") % key, key.expires_at - lead, key=key.pk)


def deliver(work: Work) -> str | None:
    """Send one mail about an account. Returns the reason, if it is no longer needed."""
    return _send_reset(work) if "user" in work.arguments else _warn_of_expiry(work)


def _send_reset(work: Work) -> str | None:
    user = User.objects.filter(pk=work.arguments["user"]).first()
    address = work.arguments.get("email") or (user.email if user else "")
    if user is None or not _may_reset(user) or address not in logins.addresses_of(user):
        return "This login can no longer have its password reset."
    # Made here, so that it is never stored.
    link = logins.link_for(user, "reset_password", default_token_generator)
    body = _(
        "To choose a new password for %(name)s, open this link within an hour:\n\n%(link)s\n\n"
        "If you did not ask for it, do nothing. Your password stays as it is."
    ) % {"name": user.username, "link": link}
    mail.send(work.public_id, address, _("Your Supervaize password"), body)
    return None


def _may_reset(user: User) -> bool:
    is_offered = settings.SUPERVAIZE_PASSWORD_LOGIN and settings.SUPERVAIZE_SMTP
    has_way = user.has_usable_password() and logins.addresses_of(user)
    return bool(is_offered and user.is_active and has_way)


def _warn_of_expiry(work: Work) -> str | None:
    live = ApiKey.objects.filter(pk=work.arguments["key"], revoked_at=None)
    key, now = live.first(), timezone.now()
    if not (key and key.expires_at and key.expires_at > now and settings.SUPERVAIZE_SMTP):
        return "The key has ended, or no mail server is set."
    if "email" in work.arguments:
        body = _(
            "The API key %(key)s of %(workspace)s is in use, and expires on %(time)s UTC. "
            "Whatever uses it is refused from then on, so give it a new key."
        ) % {
            "key": f"{key} {key.label}".strip(),
            "workspace": key.workspace,
            "time": f"{key.expires_at:%Y-%m-%d %H:%M}",
        }
        mail.send_to_member(work, work.arguments["email"], _("An API key expires soon"), body)
    elif keys.expiring(live).exists():
        told = (
            one for one in people_of(key.workspace) if one.is_manager or one.id == key.membership_id
        )
        with transactions.atomic():
            for address in sorted({one.email for one in told} - {""}):
                _queue(key.workspace, address, key=key.pk, email=address)
    else:
        if now + timedelta(days=1) < key.expires_at:
            _queue(key.workspace, work.target, now + timedelta(days=1), key=key.pk)
        return "The key is not in use."
    return None


def _queue(workspace: Workspace, target: str, at: datetime | None = None, **arguments: Any) -> None:
    about = {"workspace": workspace, "target": target, "destination": MAIL, "arguments": arguments}
    queue.enqueue(queue.build(WorkKind.ACCOUNT_MAIL, None, at, **about))
