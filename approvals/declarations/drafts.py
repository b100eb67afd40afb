"""Checking a declaration against its workspace, as a revision that is not saved yet."""

from typing import Any
from urllib.parse import urlsplit

import httpx

from approvals.actions import validation
from approvals.actions.schema import Schema
from approvals.declarations.applying import Declarations
from approvals.declarations.credentials import can_be_masked
from approvals.declarations.outgoing import PLACEHOLDER
from approvals.declarations.outline import Outline
from approvals.models import Declaration
from supervaize.db import encryption
from supervaize.protocol import exact_json, limits
from supervaize.protocol.declarations import ActionShape, Declare, RunSpec
from supervaize.protocol.errors import Invalid
from supervaize.workspaces.models import Workspace

_SECRETS = "run.secret_headers"


def draft_of(workspace: Workspace, others: Declarations, name: str, said: Declare) -> Declaration:
    """The revision that saving this would give: the stored one, if nothing would change."""
    _check_name(name, others)
    stored = others.named(name)
    shape = _unmasked(workspace, said.as_json(omit=["run"]), stored and stored.definition)
    draft = Declaration(workspace=workspace, name=name, definition=shape)
    exact_json.check_item_size(shape, "This declaration")
    _check_shape(draft.shape)
    if said.run:
        run = said.run.as_json(omit=["secret_headers"])
        draft.run_definition = _unmasked(workspace, run, stored and stored.run_definition)
        _check_run(workspace, RunSpec.read(draft.run_definition, at="run"), draft.shape)
        _give_secrets(draft, said.run, stored)
    return stored if stored and _content(stored) == _content(draft) else draft


def reshaped(
    workspace: Workspace, others: Declarations, name: str, shape: ActionShape
) -> Declaration:
    """The revision with this shape, and with the `run` that the action has now."""
    stored = others.named(name)
    said = Declare.read({**shape.as_json(), "run": stored and stored.run_definition})
    return draft_of(workspace, others, name, said)


def _content(declared: Declaration) -> str:
    # Not a fingerprint, since the order of the properties is the order of the reviewer's page.
    return exact_json.dumps(
        [declared.definition, declared.run_definition, declared.encrypted_secret_headers]
    )


def _unmasked(workspace: Workspace, sent: dict[str, Any], stored: Any) -> Any:
    """What was sent, with each secret put back that its sender was shown masked."""
    mask = workspace.mask
    return mask.unmasked(sent, stored) if mask.holds_marker(sent) else sent


def _check_name(name: str, others: Declarations) -> None:
    if not (0 < len(name) <= limits.ID_LENGTH and name.isprintable() and name == name.strip()):
        cause = f"Use 1 to {limits.ID_LENGTH} printable characters, with no space at an end."
        raise Invalid.at("name", cause)
    if (twin := others.like(name)) and twin.name != name:
        raise Invalid.at("name", f"This differs only in spelling from the declared {twin.name!r}.")


def _check_shape(shape: ActionShape) -> None:
    schema = shape.arguments_schema
    validation.check_schema(schema, at="arguments_schema")
    if "properties" not in Schema(schema).keywords_for(schema, {}):
        raise Invalid.at("arguments_schema", "Name the action's arguments under properties.")
    outline = Outline(schema)
    for path in shape.editable:
        if not outline.has(path):
            raise Invalid.at("editable", f"{path!r} is no argument of the action.")


def _check_run(workspace: Workspace, run: RunSpec, shape: ActionShape) -> None:
    if unknown := set(run.agents) - set(workspace.agents.values_list("slug", flat=True)):
        raise Invalid.at("run.agents", f"This workspace has no agent {min(unknown)!r}.")
    parts, schema = urlsplit(run.url), shape.arguments_schema
    if "@" in parts.netloc:
        raise Invalid.at("run.url", "Put the credential in a secret header, not in the address.")
    if {"{", "}"} & {*parts.netloc, *parts.query, *PLACEHOLDER.sub("", parts.path)}:
        raise Invalid.at("run.url", "Write {name} only in the path, around an argument's name.")
    if parts.fragment:
        raise Invalid.at("run.url", "What follows a # is never sent. Leave it out.")
    try:
        httpx.URL(run.url)
    except httpx.InvalidURL as error:
        raise Invalid.at("run.url", f"{error}.") from None
    named = Schema(schema).keywords_for(schema, {})["properties"]
    if lacking := [name for name in PLACEHOLDER.findall(parts.path) if name not in named]:
        raise Invalid.at("run.url", f"{lacking[0]!r} is no argument of the action.")


def _give_secrets(draft: Declaration, run: RunSpec, stored: Declaration | None) -> None:
    """Give a draft the secret headers that were sent, and those that stay. None changes origin."""
    earlier = stored if stored and stored.origin == draft.origin else Declaration()
    given = run.secret_headers
    if given is None:
        given = dict.fromkeys(earlier.secret_header_names)
        RunSpec.read({**draft.run_definition, "secret_headers": given}, at="run")
    draft.secret_header_names = list(given)
    if draft.workspace.mask.holds_marker(list(given.values())):
        raise Invalid.at(_SECRETS, "This holds the name of a hidden secret in place of its value.")
    if weak := [name for name, value in given.items() if value and not can_be_masked(value)]:
        raise Invalid.at(f"{_SECRETS}.{weak[0]}", "This is too short to be masked in a reply.")
    if kept := [name for name, value in given.items() if value is None]:
        if lacking := [name for name in kept if name not in earlier.secret_header_names]:
            raise Invalid.at(f"{_SECRETS}.{lacking[0]}", "None is stored for this host. Give it.")
        given = {name: value or earlier.secret_headers()[name] for name, value in given.items()}
    if given:
        is_same = _readable_secrets(earlier) == given
        draft.encrypted_secret_headers = (
            earlier.encrypted_secret_headers
            if is_same
            else encryption.encrypt(exact_json.dumps(given))
        )


def _readable_secrets(declared: Declaration) -> dict[str, str] | None:
    try:
        return declared.secret_headers()
    except encryption.Undecryptable:
        # After the secret key is lost, giving them anew is the remedy.
        return None
