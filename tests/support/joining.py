"""Ways into the workspace acme, and who is in it."""

import json

from supervaize.workspaces import invitations
from supervaize.workspaces.access import Actor
from tests.support.clients import Api
from tests.support.live import PASSWORD
from tests.support.tenant import Browser, command, in_process


def members_of():
    return [
        (one["username"], one["role"], one["teams"])
        for one in json.loads(command("member", "list", "acme", "--json"))
    ]


def key_of(username):
    return Api(in_process, command("key", "create", "acme", "--user", username).strip())


def join(tenant, username, email, invitee=None):
    token = invitations.invite(
        Actor.member(tenant.manager.membership), invitee or username, "reviewer", []
    )
    typed = {"username": username, "email": email, "password1": PASSWORD, "password2": PASSWORD}
    return Browser().post(f"/admin/join/{token}/", typed)
