"""Sending one message by SMTP."""

import base64
import smtplib
import ssl
from functools import cached_property

from django.conf import settings
from django.core.mail import EmailMessage
from django.core.mail.backends.smtp import EmailBackend

from scheduling.backoff import Undelivered


def send(message_id: str, address: str, subject: str, body: str) -> None:
    if not settings.SUPERVAIZE_SMTP:
        raise Undelivered("No mail server is set. Set SUPERVAIZE_EMAIL_URL.", permanent=True)
    # A stable id lets the reader's mailbox drop a repeat.
    headers = {"Message-ID": f"<{message_id}@supervaize>", "Auto-Submitted": "auto-generated"}
    backend = _Backend(alias="default", **settings.SUPERVAIZE_SMTP)
    try:
        backend.send_messages([EmailMessage(subject, body, to=[address], headers=headers)])
    except smtplib.SMTPRecipientsRefused as error:
        ((code, reason),) = error.recipients.values()
        cause = f"The mail server refused this address: {code} {reason.decode(errors='replace')}"
        raise Undelivered(cause, permanent=code >= 500) from None
    except (OSError, smtplib.SMTPException) as error:
        raise Undelivered(f"The mail server did not take the message: {error}") from None


class _Utf8Login(smtplib.SMTP):
    """Logs in with any password. smtplib alone takes only ASCII, where RFC 4616 says UTF-8."""

    def login(
        self, user: str, password: str, *, initial_response_ok: bool = True
    ) -> tuple[int, bytes]:
        if (user + password).isascii():
            return super().login(user, password, initial_response_ok=initial_response_ok)
        self.ehlo_or_helo_if_needed()
        credentials = base64.b64encode(f"\0{user}\0{password}".encode()).decode()
        code, reply = self.docmd("AUTH", f"PLAIN {credentials}")
        if code != 235:
            raise smtplib.SMTPAuthenticationError(code, reply)
        return code, reply


class _Utf8LoginOverTls(_Utf8Login, smtplib.SMTP_SSL):
    pass


class _Backend(EmailBackend):
    @property
    def connection_class(self) -> type[smtplib.SMTP]:
        return _Utf8LoginOverTls if self.use_ssl else _Utf8Login

    @cached_property
    def ssl_context(self) -> ssl.SSLContext:
        # The system's authorities, as Django would use.
        context = ssl.create_default_context()
        if settings.SUPERVAIZE_CA_FILE:
            context.load_verify_locations(settings.SUPERVAIZE_CA_FILE)
        return context
