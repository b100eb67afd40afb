"""allauth's passkey forms, which refuse a malformed credential instead of failing."""

import logging

from allauth.mfa.adapter import get_adapter
from allauth.mfa.webauthn import forms
from django.db import Error as DatabaseFault
from django.forms import Form
from django.forms.utils import ErrorDict

from supervaize.protocol import exact_json

logger = logging.getLogger(__name__)


class _RefusesMalformed(Form):
    def full_clean(self) -> None:
        try:
            if credential := self.data.get("credential"):
                # It is stored as it came.
                exact_json.parse(credential)
            super().full_clean()
        except DatabaseFault:
            raise
        except Exception as error:  # noqa: BLE001 - fido2's parsers name no errors of their own
            logger.warning("A passkey was refused, after %s.", type(error).__name__)
            self.data, self._errors, self.cleaned_data = {}, ErrorDict(), {}
            self.add_error(None, get_adapter().validation_error("incorrect_code"))


class AddForm(_RefusesMalformed, forms.AddWebAuthnForm):  # type: ignore[misc]
    pass


class AuthenticateForm(_RefusesMalformed, forms.AuthenticateWebAuthnForm):  # type: ignore[misc]
    pass


class ReauthenticateForm(_RefusesMalformed, forms.ReauthenticateWebAuthnForm):  # type: ignore[misc]
    pass
