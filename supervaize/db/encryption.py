"""Secrets at rest, under a key derived from the secret key."""

import base64
from collections.abc import Iterator
from typing import Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.apps import apps
from django.conf import settings
from django.db.models import QuerySet
from django.utils.crypto import salted_hmac

from supervaize.protocol.errors import SupervaizeError


class Undecryptable(SupervaizeError):
    status = 503
    code = "undecryptable"


def encrypt(plain: str) -> str:
    return _cipher().encrypt(plain.encode()).decode()


def decrypt(token: str) -> str:
    try:
        return _cipher().decrypt(token).decode()
    except InvalidToken:
        raise Undecryptable(
            "A stored secret was encrypted under another secret key. "
            "List that key in SUPERVAIZE_OLD_SECRET_KEYS."
        ) from None


def rotate(token: str) -> str:
    """The same secret, under the current key."""
    return encrypt(decrypt(token))


def encrypted_columns() -> Iterator[tuple[QuerySet[Any], str]]:
    """Each column that holds secrets, with the rows that have one."""
    for model in apps.get_models():
        for name in (f.name for f in model._meta.fields if f.name.startswith("encrypted_")):
            yield model._base_manager.exclude(**{name: ""}), name


def _cipher() -> MultiFernet:
    derived = (
        salted_hmac("supervaize.encryption", "", secret, algorithm="sha256").digest()
        for secret in (settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS)
    )
    return MultiFernet([Fernet(base64.urlsafe_b64encode(key)) for key in derived])
