"""The form in which a manager declares an action."""

from typing import Any

from django import forms
from django.http import QueryDict
from django.utils.translation import gettext_lazy as _

from approvals.actions.schema import Keywords, type_of
from approvals.models import ApprovalRequest, Declaration
from supervaize.protocol import exact_json, limits
from supervaize.protocol.declarations import Declare
from supervaize.protocol.errors import Invalid
from supervaize.workbench.inputs import NumberField, offer, ticks
from supervaize.workspaces.masking import masked
from supervaize.workspaces.models import Workspace

_METHODS = ("POST", "PUT", "PATCH", "DELETE", "GET")
_RUN_KEYS = ("agents", "url", "method", "encoding", "idempotency_header", "timeout_seconds")
_UNSAVED = {"autocomplete": "off", "spellcheck": "false"}


class HeaderForm(forms.Form):
    name = forms.CharField(label=_("Header"), required=False, widget=forms.TextInput(_UNSAVED))
    value = forms.CharField(label=_("Value"), required=False, widget=forms.TextInput(_UNSAVED))


class SecretHeaderForm(HeaderForm):
    name = forms.CharField(
        label=_("Secret header"), required=False, widget=forms.TextInput(_UNSAVED)
    )
    value = forms.CharField(
        label=_("Its secret value"),
        required=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )


_BOUNDED: Any = {"max_num": limits.HEADERS, "absolute_max": limits.HEADERS, "validate_max": True}
_Headers = forms.formset_factory(HeaderForm, extra=1, **_BOUNDED)
_SecretHeaders = forms.formset_factory(SecretHeaderForm, extra=1, **_BOUNDED)


class DeclarationForm(forms.Form):
    name = forms.CharField(label=_("Name"), help_text=_("As agents ask for it, such as refund."))
    title = forms.CharField(label=_("Title for reviewers"), required=False)
    arguments_schema = forms.CharField(
        label=_("Its arguments, as a JSON Schema"),
        help_text=_(
            "Check each title, and each x-money, which says what an amount is counted in. "
            "Reviewers and policies go by these."
        ),
        widget=forms.Textarea({"rows": 14, "class": "code", **_UNSAVED}),
    )
    editable = forms.CharField(
        label=_("What a reviewer may change"),
        required=False,
        help_text=_("Paths with commas between them, such as amount, lines.*.quantity."),
    )
    url = forms.CharField(
        label=_("Address"),
        required=False,
        help_text=_("{name} in its path takes that argument. Leave it empty if agents run this."),
    )
    agents = ticks(_("Agents that may ask for it"))
    method = forms.ChoiceField(label=_("Method"), choices=[(one, one) for one in _METHODS])
    encoding = forms.ChoiceField(
        label=_("Send the arguments as"), choices=[("json", "JSON"), ("form", _("A form"))]
    )
    idempotency_header = forms.CharField(
        label=_("Idempotency header"),
        required=False,
        help_text=_("Such as Idempotency-Key. Give it only if that service drops a repeat by it."),
    )
    timeout_seconds = NumberField(_("Seconds to wait"), initial=30, most=limits.SEND_SECONDS)

    def __init__(self, workspace: Workspace, data: QueryDict | None, start: dict[str, Any]) -> None:
        """Build the form. `start` is a declaration's record, or as much of one as is suggested."""
        run = masked(start.get("run") or {})
        self._stored_secrets = start.get("secret_header_names", [])
        schema = masked(start.get("arguments_schema", {"type": "object", "properties": {}}))
        initial = {
            **masked({key: start.get(key) for key in ("name", "title")}),
            "arguments_schema": exact_json.dumps(schema, indent=2),
            "method": "POST",
            "encoding": "json",
            "editable": ", ".join(masked(start.get("editable", []))),
            **{key: run[key] for key in _RUN_KEYS if key in run},
        }
        super().__init__(data, initial=initial)
        self.fields["name"].disabled = "revision" in start
        offer(self, "agents", workspace.agents.values_list("slug", "name"))
        plain = [{"name": name, "value": value} for name, value in run.get("headers", {}).items()]
        self.headers = _Headers(data, initial=plain, prefix="headers")
        secret = [{"name": name} for name in self._stored_secrets]
        self.secret_headers = _SecretHeaders(data, initial=secret, prefix="secrets")

    @property
    def shape_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in ("name", "title", "arguments_schema", "editable")]

    @property
    def run_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.name in _RUN_KEYS]

    @property
    def had_a_secret(self) -> bool:
        """Whether a secret was typed. A form that is shown again does not hold it any more."""
        return any(row["value"].data for row in self.secret_headers)

    def clean_arguments_schema(self) -> Any:
        try:
            return exact_json.parse(self.cleaned_data["arguments_schema"])
        except Invalid as error:
            raise forms.ValidationError(error.message) from None

    def clean(self) -> None:
        if not (self.headers.is_valid() and self.secret_headers.is_valid()):
            raise forms.ValidationError(_("The headers cannot be read. Open the page again."))

    def declaration(self) -> Declare:
        """What the valid form says. Raises Invalid for what only the whole can show."""
        said = self.cleaned_data
        editable = [path.strip() for path in said["editable"].split(",") if path.strip()]
        run = {key: said[key] for key in _RUN_KEYS if said[key] not in ("", None)}
        run["headers"] = _pairs(self.headers, "headers")
        secrets = _pairs(self.secret_headers, "secret_headers")
        run["secret_headers"] = {name: value or None for name, value in secrets.items()}
        if said["url"] and not said["agents"]:
            raise Invalid.at("agents", str(_("Tick each agent that may ask for it.")))
        if not said["url"] and self.had_a_secret:
            raise Invalid.at("url", str(_("Give the address that the secret is for.")))
        shape = {"title": said["title"] or None, "arguments_schema": said["arguments_schema"]}
        return Declare.read({**shape, "editable": editable, "run": run if said["url"] else None})

    def placed(self, error: Invalid) -> Invalid:
        """An error with its paths cut to the names of this form's fields, where they have one."""
        names = {path: path.removeprefix("run.").partition(".")[0] for path in error.fields}
        if not (names and all(name in self.fields for name in names.values())):
            return error
        return Invalid.of({names[path]: causes for path, causes in error.fields.items()})


def suggested_by(request: ApprovalRequest) -> dict[str, Any]:
    """The start of a declaration: what an agent said of its action, or else what it sent."""
    schema = request.as_asked.get("arguments_schema") or _schema_of(request.proposed_arguments)
    return {"name": request.action_name, "arguments_schema": schema, "editable": request.editable}


def described(declared: Declaration) -> str:
    if not declared.run:
        return str(_("Agents run it themselves, and report the outcome."))
    return _("The server runs it at %(host)s, for %(agents)s.") % {
        "host": declared.host,
        "agents": ", ".join(declared.run.agents),
    }


def _pairs(rows: Any, place: str) -> dict[str, str]:
    """The headers in these rows. Clearing a row's name removes it."""
    filled = [row.cleaned_data for row in rows if row.cleaned_data.get("name")]
    if any(
        row.cleaned_data.get("value") and not row.cleaned_data["name"] for row in rows.extra_forms
    ):
        raise Invalid.at(place, str(_("Give this value its header's name.")))
    pairs = {row["name"]: row["value"] for row in filled}
    if len(pairs) < len(filled):
        raise Invalid.at(place, str(_("Give each header once.")))
    return pairs


def _schema_of(value: Any) -> Keywords:
    if isinstance(value, dict):
        members = {name: _schema_of(member) for name, member in value.items()}
        return {"type": "object", "properties": members}
    if isinstance(value, list):
        return {"type": "array", **({"items": _schema_of(value[0])} if value else {})}
    return {} if value is None else {"type": type_of(value)}
