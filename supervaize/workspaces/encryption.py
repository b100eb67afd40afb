"""Secrets at rest, under a key derived from the secret key."""

import base64

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings
from django.utils.crypto import salted_hmac

from supervaize.protocol.errors import SupervaizeError


class Undecryptable(SupervaizeError):
    code = "undecryptable"


def encrypt(plain: str) -> str:
    return _cipher().encrypt(plain.encode()).decode()


def decrypt(token: str) -> str:
    try:
        return _cipher().decrypt(token).decode()
    except InvalidToken:
        raise Undecryptable(
            "A stored secret was encrypted under another secret key. "
            "List that key in SUPERVAIZE_OLD_SECRET_KEYS, or set the secret again."
        ) from None


def _cipher() -> MultiFernet:
    derived = (
        salted_hmac("supervaize.encryption", "", secret, algorithm="sha256").digest()
        for secret in (settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS)
    )
    return MultiFernet([Fernet(base64.urlsafe_b64encode(key)) for key in derived])
