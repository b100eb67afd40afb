"""allauth's passkey forms, which refuse a credential that lacks a member instead of failing."""

from allauth.mfa.adapter import get_adapter
from allauth.mfa.webauthn import forms
from django.forms import Form


class _RefusesIncomplete(Form):
    def full_clean(self) -> None:
        try:
            super().full_clean()
        except KeyError:
            self.add_error(None, get_adapter().validation_error("incorrect_code"))


class AddForm(_RefusesIncomplete, forms.AddWebAuthnForm):  # type: ignore[misc]
    pass


class AuthenticateForm(_RefusesIncomplete, forms.AuthenticateWebAuthnForm):  # type: ignore[misc]
    pass


class ReauthenticateForm(_RefusesIncomplete, forms.ReauthenticateWebAuthnForm):  # type: ignore[misc]
    pass
