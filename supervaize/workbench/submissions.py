"""Carrying out a form once, and only over the version of its record that it showed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.http import HttpRequest
from django.utils.translation import gettext as _

from supervaize.db import transactions
from supervaize.operations.models import Receipt
from supervaize.protocol import exact_json
from supervaize.protocol.errors import Conflict
from supervaize.workspaces.access import Actor

# Reads a record's present state, as any JSON value.
State = Callable[[], Any]


@contextmanager
def once(request: HttpRequest, actor: Actor, state: State | None = None) -> Iterator[None]:
    """A transaction for a form's effect. Raises Conflict if the form is a repeat, or is stale."""
    with transactions.atomic():
        if "submission" in request.POST:
            digest = exact_json.fingerprint([actor.label, request.path, dict(request.POST.lists())])
            _receipt, is_new = Receipt.objects.get_or_create(
                digest=digest, defaults={"workspace": actor.workspace, "packed": b""}
            )
            if not is_new:
                raise Conflict(_("This form was sent already, and has been carried out once."))
        if state:
            actor.workspace.lock()
        if state and version_shown(request, state) != exact_json.fingerprint(state()):
            raise Conflict(
                _(
                    "Somebody changed this while you had it open, so nothing was saved. "
                    "Open it again to see how it stands."
                )
            )
        yield


def version_shown(request: HttpRequest, state: State) -> str:
    """The version that a form carries. One that comes back with errors keeps its own."""
    return request.POST.get("version") or exact_json.fingerprint(state())
