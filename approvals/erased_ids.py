"""Keyed hashes of erased requests' ids, under which nothing is asked again.

The same key hides the values that budgets count by.
"""

import hmac
import secrets
from collections.abc import Callable
from functools import partial

from approvals.models import BudgetAccount, ErasedIdKey
from supervaize.db import encryption, transactions
from supervaize.protocol.errors import Conflict
from supervaize.workspaces import rules
from supervaize.workspaces.models import Workspace
from supervaize.workspaces.rules import Rules


def digest_of(current: Rules, request_id: str) -> str:
    """An id's keyed hash; empty in a workspace that has never erased anything."""
    key = current.get(_read_key)
    return _digest(key, request_id) if key else ""


def require_not_erased(workspace: Workspace, digest: str) -> None:
    if digest and (found := workspace.erased_ids.filter(digest=digest).first()):
        if found.was_redeemed:
            raise Conflict("This id has been redeemed, and erased.", code="already_redeemed")
        raise Conflict("The request with this id was erased. Use another id.", code="erased")


@transactions.atomic()
def hasher(workspace: Workspace) -> Callable[[str], str]:
    """What gives an id's keyed hash, by the stored key and never a cached one. It makes the key."""
    workspace.lock()
    fresh = {"encrypted_key": encryption.encrypt(secrets.token_hex(32))}
    stored, is_new = ErasedIdKey.objects.get_or_create(workspace=workspace, defaults=fresh)
    if is_new:
        rules.changed(workspace)
    return partial(_digest, _key_in(stored))


@transactions.atomic()
def drop_unreadable_key(workspace: Workspace) -> bool:
    """After the secret key is lost, free the erased ids, or nothing could be asked at all."""
    try:
        _read_key(workspace.pk)
    except encryption.Undecryptable:
        ErasedIdKey.objects.filter(workspace=workspace).delete()
        workspace.erased_ids.all().delete()
        BudgetAccount.objects.filter(workspace=workspace, is_keyed=True).delete()
        rules.changed(workspace)
        return True
    return False


def _read_key(workspace: int) -> bytes | None:
    stored = ErasedIdKey.objects.filter(workspace=workspace).first()
    return _key_in(stored) if stored else None


def _key_in(stored: ErasedIdKey) -> bytes:
    return bytes.fromhex(encryption.decrypt(stored.encrypted_key))


def _digest(key: bytes, request_id: str) -> str:
    return hmac.new(key, request_id.encode(), "sha256").hexdigest()
