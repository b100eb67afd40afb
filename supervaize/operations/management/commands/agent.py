from argparse import BooleanOptionalAction
from typing import Any

from approvals import erased_ids
from cases import agents
from scheduling.calls import job_of
from supervaize.operations import freezing
from supervaize.protocol.values import format_time
from supervaize.workspaces.commands import CommandGroup, one_line


class Command(CommandGroup):
    help = "Freeze an agent or a whole workspace, unfreeze it, or forget its parameters."

    def add_verbs(self) -> None:
        freeze = self.verb("freeze", self.freeze, "slug")
        freeze.add_argument("--reason", required=True, metavar="TEXT")
        unfreeze = self.verb("unfreeze", self.unfreeze, "slug")
        unfreeze.add_argument(
            "--revoke",
            action=BooleanOptionalAction,
            help="withdraw unspent approvals (default: only after a restore)",
        )
        unfreeze.add_argument("--dry-run", action="store_true", help="only list what to check")
        for parser in (freeze, unfreeze):
            parser.add_argument("agent", metavar="AGENT", nargs="?", help="default: all of them")
        self.verb("forget-parameters", self.forget_parameters, "slug")

    def forget_parameters(self, slug: str, **_: Any) -> None:
        """Drop all agents' parameters, for when the secret key is lost."""
        actor = self.operator(slug)
        agents.forget_parameters(actor)
        if erased_ids.drop_unreadable_key(actor.workspace):
            self.stdout.write("The ids of its erased requests can be asked under again.")
            self.stdout.write("Its budgets start again from nothing.")
        self.stdout.write(f"The agents of {slug} have no parameters, and none is masked.")

    def freeze(self, slug: str, agent: str | None, reason: str, **_: Any) -> None:
        """Hold all approvals and calls, at once."""
        stored = freezing.freeze(self.operator(slug), agent, reason)
        self.stdout.write(f"{stored.subject} is frozen.")

    def unfreeze(
        self, slug: str, agent: str | None, revoke: bool | None, dry_run: bool, **_: Any
    ) -> None:
        """List the unspent approvals, and let all that was held go on."""
        actor = self.operator(slug)
        listed = freezing.checklist(actor, agent)
        if listed.freeze is None:
            self.stdout.write(f"{one_line(agent or slug)} has no freeze of its own.")
        else:
            self._show(listed)
            if not dry_run:
                withdrawn = freezing.unfreeze(actor, agent, revoke=revoke)
                said = f"Withdrew {len(withdrawn)} approval(s). " if revoke or withdrawn else ""
                self.stdout.write(f"{said}{listed.freeze.subject} is unfrozen.")
        for other in actor.workspace.freezes.all():
            self.stdout.write(f"{other.subject} is still frozen.")
        if actor.workspace.policies_paused:
            self.stdout.write(
                "No policy approves. Once no program can repeat a payment made since the backup, "
                f"run `supervaize policy resume {slug}`."
            )

    def _show(self, listed: freezing.Checklist) -> None:
        if listed.freeze and (restored_to := listed.freeze.restored_to):
            self.stdout.write(f"Check these against what changed after {format_time(restored_to)}.")
        for member in listed.members:
            self.stdout.write(f"Member: {one_line(member)}, {member.role}")
        for key in listed.keys:
            holder = key.membership or ", ".join(key.agent_slugs)
            self.stdout.write(f"Key: {key.prefix}, for {one_line(holder)}")
        for request in listed.unspent.select_related("workspace"):
            title = request.workspace.mask(request.title)
            self.stdout.write(one_line(f"Unspent approval: {request.approval_request_id}, {title}"))
        for request_id in listed.in_doubt.values_list("approval_request_id", flat=True):
            self.stdout.write(one_line(f"Outcome unknown, and not sent again: {request_id}"))
        for work in listed.set_aside:
            said = f"May have run. Retry or dismiss: {work}, in job {job_of(work).job_id}"
            self.stdout.write(one_line(said))
        for job_id in listed.going_ahead.values_list("job__job_id", flat=True):
            said = f"Approved with no action, so it goes ahead unless job {job_id} is stopped."
            self.stdout.write(one_line(said))
