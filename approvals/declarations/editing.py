"""Finding, saving and deleting a workspace's declarations.

Whoever saves or deletes one then withdraws what can no longer run, with
`supervaize.operations.approvals.declaring`.
"""

from typing import Any

from django.db.models import Max

from approvals.declarations import credentials, drafts
from approvals.declarations.applying import read_declarations
from approvals.models import Declaration
from supervaize.db import encryption, transactions
from supervaize.protocol.declarations import Declare
from supervaize.protocol.errors import NotFound
from supervaize.workspaces import rules
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail


def find_declaration(actor: Actor, name: str, revision: int | None = None) -> Declaration:
    """The declaration in force, or else one as it was saved, even if it is deleted by now."""
    actor.require_manager("see declared actions")
    named = actor.workspace.declarations.kept().filter(name=name)
    if found := (named.filter(revision=revision) if revision else named.in_force()).first():
        return found
    which = f" with revision {revision}" if revision else ""
    raise NotFound(f"There is no declared action {name!r}{which}.")


def record_of(declared: Declaration) -> dict[str, Any]:
    return {
        "name": declared.name,
        "revision": declared.revision,
        "title": None,
        **declared.definition,
        "run": declared.run_definition,
        "secret_header_names": declared.secret_header_names,
    }


@transactions.atomic()
def save(actor: Actor, name: str, said: Declare) -> tuple[Declaration, Declaration | None]:
    """Create or replace a declaration. Returns it, and the one that stood before."""
    actor.require_manager("declare actions")
    actor.workspace.lock()
    declared = read_declarations(actor.workspace.pk)
    draft = drafts.draft_of(actor.workspace, declared, name, said)
    if draft.pk is None:
        store(actor, draft, declared.named(name))
    return draft, declared.named(name)


@transactions.atomic()
def delete(actor: Actor, name: str) -> Declaration:
    actor.workspace.lock()
    stored = find_declaration(actor, name)
    _add_revision(actor, Declaration(workspace=actor.workspace, name=name, is_current=False))
    trail.record(
        actor, "action.deleted", name, before=_as_audited(stored), revision=stored.revision
    )
    return stored


def store(actor: Actor, draft: Declaration, stored: Declaration | None) -> None:
    """Save a draft as its name's next revision. The caller holds the workspace's lock."""
    has_new_secrets = draft.encrypted_secret_headers != (stored and stored.encrypted_secret_headers)
    if kept := draft.encrypted_secret_headers:
        # Or an edit during a rotation would copy what is still under the old key.
        draft.encrypted_secret_headers = encryption.rotate(kept)
    _add_revision(actor, draft)
    if has_new_secrets:
        actor.workspace.mask_from_now_on(credentials.secrets_of(draft.secret_headers()))
    details: dict[str, Any] = {"after": _as_audited(draft), "revision": draft.revision}
    if stored:
        details |= {"before": _as_audited(stored), "secrets_changed": has_new_secrets}
    trail.record(actor, "action.changed" if stored else "action.declared", draft.name, **details)


def _as_audited(declared: Declaration) -> dict[str, Any]:
    """What every member may read. A path, a query or a header's value could hold a credential."""
    record = record_of(declared)
    if run := record["run"]:
        shown = {key: value for key, value in run.items() if key not in ("url", "headers")}
        record["run"] = shown | {
            "origin": declared.origin,
            "header_names": sorted(run.get("headers") or ()),
        }
    return record


def _add_revision(actor: Actor, revision: Declaration) -> None:
    actor.require_recent_sign_on("declare actions")
    earlier = actor.workspace.declarations.filter(name=revision.name)
    earlier.in_force().update(is_current=False, encrypted_secret_headers="")
    revision.revision = (earlier.aggregate(last=Max("revision"))["last"] or 0) + 1
    revision.saved_by = actor.name
    revision.save()
    rules.changed(actor.workspace)
