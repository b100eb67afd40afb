"""A person's login, which spans workspaces: finding it, auditing it, and rescuing it."""

from typing import Any

from allauth.mfa.models import Authenticator
from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.contrib.auth.models import User
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.contrib.sessions.models import Session
from django.urls import reverse
from django.utils import timezone
from django.utils.http import urlsafe_base64_encode

from supervaize.db import encryption, transactions
from supervaize.protocol.errors import NotFound
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail
from supervaize.workspaces.models import Membership


class _LoginLinkTokens(PasswordResetTokenGenerator):
    """Good for an hour, and until the next login."""

    key_salt = "supervaize.login_link"

    def _make_hash_value(self, user: Any, timestamp: int) -> str:
        # Django's own rounds the last login to a second, within which a link would work twice.
        return f"{super()._make_hash_value(user, timestamp)}{user.last_login}"


login_link_tokens = _LoginLinkTokens()


def login_named(typed: str) -> User | None:
    """The login with this username, or else this email address, in any letter case.

    Anybody can type a colleague's address, so one that was only typed names a login only if none
    had it earlier.
    """
    typed = typed.strip()
    if exact := User.objects.filter(username=typed).first():
        return exact
    vouched = [user for user in with_value("email", typed) if not hasattr(user, "typed_address")]
    if found := with_value("username", typed) or vouched:
        return found[0] if len(found) == 1 else None
    return next(iter(reached_at(typed)), None)


def reached_at(address: str) -> list[User]:
    """The logins whose password a link to this address may reset, its earliest holder first."""
    chosen = Membership.objects.exclude(email_chosen_at=None).select_related("user")
    since = {one.user: one.email_chosen_at for one in chosen if _is_same(one.own_email, address)}
    since |= {user: user.date_joined for user in with_value("email", address)}
    return sorted(since, key=lambda user: since[user] or user.date_joined)


def addresses_of(user: User) -> set[str]:
    """Where a link to reset a password may go. A manager can set none of these."""
    chosen = user.memberships.exclude(email_chosen_at=None).values_list("own_email", flat=True)
    return {address for address in (user.email, *chosen) if address}


def with_value(column: str, value: str) -> list[User]:
    keys = [pk for pk, known in User.objects.values_list("pk", column) if _is_same(known, value)]
    return list(User.objects.filter(pk__in=keys).order_by("pk"))


def _is_same(known: str | None, typed: str) -> bool:
    # Not `iexact`, which folds less than Python does, and differently on each database.
    return bool(known and known.casefold() == typed.casefold())


@transactions.atomic()
def audit(user: User, event: str, *, by: str | None = None, **details: Any) -> None:
    """Record what befell a login, in each workspace that it is a member of."""
    for member in Membership.objects.filter(user=user).select_related("workspace"):
        trail.record(Actor(member.workspace, by or f"user:{user}"), event, user.username, **details)


def link_for(user: User, route: str, tokens: PasswordResetTokenGenerator) -> str:
    named = [urlsafe_base64_encode(str(user.pk).encode()), tokens.make_token(user)]
    return settings.SUPERVAIZE_BASE_URL + reverse(route, args=named)


@transactions.atomic()
def reset_second_factors(user: User, *, by: str) -> int:
    """Remove a login's second factors and end their sessions. Returns how many it had."""
    removed, _ = Authenticator.objects.filter(user=user).delete()
    end_sessions(user)
    if removed:
        audit(user, "second_factor.reset", by=by)
    return int(removed)


def end_sessions(user: User) -> None:
    for session in Session.objects.filter(expire_date__gt=timezone.now()).iterator():
        if session.get_decoded().get(SESSION_KEY) == str(user.pk):
            session.delete()


def find_login(typed: str) -> User:
    if user := login_named(typed):
        return user
    raise NotFound(f"No one login is called {typed!r}. `supervaize member list` shows them.")


@transactions.atomic()
def reencrypt_second_factors() -> int:
    count = 0
    for factor in Authenticator.objects.select_for_update():
        for name in factor.data.keys() & {"secret", "seed"}:
            factor.data[name] = encryption.rotate(factor.data[name])
            factor.save(update_fields=["data"])
            count += 1
    return count
