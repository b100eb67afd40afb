import secrets
import sys
from typing import Any

from django.conf import settings

from supervaize.operations.approvals import departures
from supervaize.protocol.errors import Conflict
from supervaize.workspaces import keys, logins, members
from supervaize.workspaces.commands import CommandGroup, one_line
from supervaize.workspaces.models import Membership, Role, Workspace


class Command(CommandGroup):
    help = "Add, list and remove the members of a workspace."

    def add_verbs(self) -> None:
        add = self.verb("add", self.add, "slug", "username")
        add.add_argument("--role", required=True, type=str.lower, choices=Role.values)
        add.add_argument("--team", action="append", dest="teams", metavar="NAME")
        add.add_argument("--email")
        add.add_argument("--password-stdin", action="store_true")
        self.listing(self.list_all)
        remove = self.verb("remove", self.remove, "slug", "username")
        remove.add_argument(
            "--revoke-keys", action="store_true", help="also the agents' keys that they made"
        )
        self.allow_force(add, remove)
        self.verb("login", self.login, "username")
        self.verb("reset-mfa", self.reset_mfa, "username")

    def add(self, slug: str, username: str, role: str, **options: Any) -> None:
        """Add a member, or change one. A new user with no password given gets one printed."""
        actor = self.operator(slug)
        password = sys.stdin.readline().rstrip("\r\n") if options["password_stdin"] else None
        generated = None
        with members.keeping_managers(force=options["force"]):
            note = _note_on_existing_login(actor.workspace, username, options["email"])
            user = members.ensure_user(actor, username, email=options["email"], password=password)
            has_way_in = user.has_usable_password() or user.identities.exists()
            if settings.SUPERVAIZE_PASSWORD_LOGIN and not has_way_in:
                generated = secrets.token_urlsafe(12)
                user.set_password(generated)
                user.save(update_fields=["password"])
            if members.set_member(actor, user, role, options["teams"]).is_mapped:
                note = "Groups give this membership, and will set it again at their next login."
        self.stdout.write(f"{user.username} is a {role} of {slug}.")
        if note:
            self.stdout.write(note)
        if generated:
            self.stdout.write(f"Password: {generated}")

    def list_all(self, slug: str | None, as_json: bool, **_: Any) -> None:
        """List members."""
        found = Membership.objects.filter(**self.scope(slug)).select_related("workspace", "user")
        rows = [
            {
                "workspace": member.workspace.slug,
                "username": member.user.username,
                "role": member.role,
                "teams": [team.name for team in member.teams.all()],
                "email": member.email,
                "given_by": "groups" if member.is_mapped else "invitation",
            }
            for member in found.prefetch_related("teams").order_by("workspace", "user__username")
        ]
        self.show(rows, as_json=as_json)

    def remove(self, slug: str, username: str, revoke_keys: bool, force: bool, **_: Any) -> None:
        """Remove a member, and their keys. Says what they leave behind."""
        actor = self.operator(slug)
        member = members.find_member(actor.workspace, username)
        left = departures.departure_of(member)
        with members.keeping_managers(force=force):
            for key in left.made_keys if revoke_keys else ():
                keys.revoke_key(actor, key)
            members.remove_member(actor, member)
        said = [f"{username} is no longer a member of {slug}."]
        said += [f"This strands the request {one.approval_request_id}." for one in left.stranded]
        said += [f"The policy {one.name} now has too few people." for one in left.short_policies]
        said += [f"They approved {one.approval_request_id}, still unspent." for one in left.unspent]
        for key in left.made_keys:
            fate = "is revoked" if revoke_keys else f"works until `key revoke {key.prefix}`"
            said.append(
                f"They made the key {key.prefix} for {', '.join(key.agent_slugs)}. It {fate}."
            )
        self.stdout.write("\n".join(map(one_line, said)))

    def login(self, username: str, **_: Any) -> None:
        """Print a link that logs in once, within an hour, even with passwords off."""
        user = logins.find_login(username)
        logins.audit(user, "login.link_made", by="operator")
        self.stdout.write(logins.link_for(user, "login_link", logins.login_link_tokens))

    def reset_mfa(self, username: str, **_: Any) -> None:
        """Remove a login's second factors, and end its sessions."""
        user = logins.find_login(username)
        removed = logins.reset_second_factors(user, by="operator")
        self.stdout.write(f"Removed {removed} second factor(s) of {user}, who is logged out.")


def _note_on_existing_login(workspace: Workspace, username: str, email: str | None) -> str:
    """Warn that a login exists. Invited people pick usernames, so it may be a stranger's."""
    user = members.logins_called(username).first()
    memberships = Membership.objects.filter(user=user)
    slugs = sorted(memberships.values_list("workspace__slug", flat=True))
    if user is None or workspace.slug in slugs:
        return ""
    whose = f"{user.email or 'no email'}, member of {', '.join(slugs) or 'nothing'}"
    if email and email.casefold() != user.email.casefold():
        raise Conflict(
            f"The login {user.username!r} exists ({whose}). If that is someone else, pick another "
            "username; if not, add them without --email first."
        )
    return f"This login already existed ({whose})."
