from typing import Any

from supervaize.workspaces import groups, logins, members, sign_on
from supervaize.workspaces.commands import CommandGroup, one_line
from supervaize.workspaces.models import GroupMapping, Role


class Command(CommandGroup):
    help = "Map the groups of the single sign-on provider to roles and teams."

    def add_verbs(self) -> None:
        mapping = self.verb("map", self.map_group, "slug", "group")
        mapping.add_argument("--role", required=True, type=str.lower, choices=Role.values)
        mapping.add_argument("--team", action="append", default=[], dest="teams", metavar="NAME")
        unmap = self.verb("unmap", self.unmap_group, "slug", "group")
        self.allow_force(mapping, unmap, self.verb("unlink", self.unlink, "username"))
        self.listing(self.list_all)

    def map_group(
        self, slug: str, group: str, role: str, teams: list[str], force: bool, **_: Any
    ) -> None:
        """Give a group's people a role and teams, from their next login."""
        with members.keeping_managers(force=force):
            mapping = groups.map_group(self.operator(slug), group, role, teams)
        self.stdout.write(f"People in {mapping} are {role}s of {slug} from their next login.")

    def unmap_group(self, slug: str, group: str, force: bool, **_: Any) -> None:
        """Stop a group from giving membership, at once."""
        with members.keeping_managers(force=force):
            groups.unmap_group(self.operator(slug), group)
        self.stdout.write(f"{one_line(group)} gives nothing in {slug} from now on.")

    def unlink(self, username: str, force: bool, **_: Any) -> None:
        """Take a login back from whoever signs on as it, with its address, password and keys."""
        user = logins.find_login(username)
        with members.keeping_managers(force=force):
            revoked = sign_on.unlink(user)
        for key in revoked:
            self.stdout.write(
                f"Revoked the agents' key {key.prefix}, which they made in {key.workspace}."
            )
        self.stdout.write(
            f"{user} is unlinked, and now has no address, password, second factor or key. "
            "Give its owner a way in with `member add --email`, or `member login`."
        )

    def list_all(self, slug: str | None, as_json: bool, **_: Any) -> None:
        """List mapped groups."""
        found = GroupMapping.objects.filter(**self.scope(slug)).order_by("workspace", "group")
        rows = [
            {
                "workspace": mapping.workspace.slug,
                "group": mapping.group,
                "role": mapping.role,
                "teams": [team.name for team in mapping.teams.all()],
            }
            for mapping in found.select_related("workspace").prefetch_related("teams")
        ]
        self.show(rows, as_json=as_json)
