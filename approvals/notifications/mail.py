"""Sending one message by SMTP."""

import base64
import smtplib
import ssl
from functools import cached_property

from django.conf import settings
from django.core.mail import EmailMessage
from django.core.mail.backends.smtp import EmailBackend
from django.utils.translation import gettext as _

from scheduling.backoff import Undelivered
from scheduling.models import Work
from supervaize.workspaces.models import Workspace


def send_to_member(work: Work, address: str, subject: str, body: str) -> None:
    """Tell a member of their workspace's business. One who may have left learns nothing of it."""
    mapped = work.workspace.memberships.filter(is_mapped=True).select_related("user")
    if any(member.email == address and member.has_lapsed for member in mapped):
        subject, body = _("Something waits for you"), sign_on_to_read(work.workspace)
    send(work.public_id, address, subject, body)


def sign_on_to_read(workspace: Workspace) -> str:
    """What a member whose sign-on has lapsed is told, in place of any message."""
    address = f"{settings.SUPERVAIZE_BASE_URL}/admin/w/{workspace}/"
    return _("Something waits for you in Supervaize. Sign on to read it: %s") % address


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
