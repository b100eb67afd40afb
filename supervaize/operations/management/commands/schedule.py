from argparse import ArgumentParser
from collections.abc import Callable
from typing import Any

from cases import agents, freezes
from cases.models import Step
from scheduling.models import Recurrence, Work
from supervaize.operations.jobs import methods, records, recurrences
from supervaize.operations.work import schedule
from supervaize.protocol.agents import MethodSpec
from supervaize.protocol.errors import Invalid
from supervaize.protocol.forms import FieldType
from supervaize.protocol.recurrences import Overlap, RecurrenceRule
from supervaize.protocol.statuses import MethodRole, WorkStatus
from supervaize.protocol.values import format_time, read_time
from supervaize.workspaces import rules
from supervaize.workspaces.commands import CommandGroup


class Command(CommandGroup):
    help = "List and control scheduled steps and recurring jobs."

    def add_verbs(self) -> None:
        statuses = [status.value for status in WorkStatus if status != WorkStatus.SUSPENDED]
        self.listing(self.list_all).add_argument("--status", choices=statuses)
        self._step_verb("run", self.run_now)
        self._step_verb("cancel", self.cancel)
        self._step_verb("retry", self.retry)
        self._step_verb("reschedule", self.reschedule).add_argument(
            "--at", required=True, metavar="TIME", help="RFC 3339, with an offset"
        )
        self.verb("pause", self.pause, "slug")
        self.verb("resume", self.resume, "slug")
        every = self.verb("every", self.every, "slug", "agent", "name")
        every.add_argument("--cron", required=True, metavar="TEXT", help="as in '0 6 * * MON-FRI'")
        every.add_argument("--time-zone", required=True, metavar="ZONE", help="as in Europe/Paris")
        every.add_argument("--field", action="append", default=[], metavar="NAME=VALUE")
        every.add_argument("--overlap", choices=[item.value for item in Overlap], default="skip")
        self.listing(self.list_recurrences, "recurrences")
        self.verb("drop", self.drop, "slug", "agent", "name")

    def list_all(self, slug: str | None, as_json: bool, status: str | None, **_: Any) -> None:
        """List scheduled steps, soonest first."""
        found = Work.objects.filter(**self.scope(slug), step__isnull=False)
        found = found.select_related("workspace", "job", "step__case").order_by(
            "scheduled_at", "pk"
        )
        due = found.filter(due_at__isnull=False)
        held = {*due.exclude(pk__in=due.not_held()).values_list("pk", flat=True)}
        rows = [
            {
                "workspace": work.workspace.slug,
                "job_id": work.job.job_id,
                "case_id": work.step.case.case_id,
                "index": work.step.index,
                "scheduled_method": work.target,
                "scheduled_at": format_time(work.scheduled_at),
                "scheduled_status": work.step_status,
                "held": work.pk in held,
                "lateness_seconds": work.lateness_seconds,
                "error": work.workspace.mask(work.error) or None,
            }
            for work in found
            if work.job and work.step and status in (None, work.step_status)
        ]
        self.show(rows, as_json=as_json)

    def run_now(self, slug: str, **options: Any) -> None:
        """Have a worker run a pending step now."""
        self._tell(schedule.run_now(self.operator(slug), _address(options)))

    def cancel(self, slug: str, **options: Any) -> None:
        """Cancel a pending step."""
        self._tell(schedule.cancel(self.operator(slug), _address(options)))

    def retry(self, slug: str, **options: Any) -> None:
        """Run a failed step again."""
        self._tell(schedule.retry_step(self.operator(slug), _address(options)))

    def reschedule(self, slug: str, at: str, **options: Any) -> None:
        """Move a pending step."""
        try:
            moment = read_time(at)
        except ValueError as error:
            raise Invalid.at("--at", str(error)) from None
        self._tell(schedule.reschedule(self.operator(slug), _address(options), moment))

    def pause(self, slug: str, **_: Any) -> None:
        """Hold a workspace's scheduled steps and recurring jobs. Requests still expire."""
        schedule.set_paused(self.operator(slug), True)
        self.stdout.write(f"The schedule of {slug} is paused.")

    def resume(self, slug: str, **_: Any) -> None:
        """Let a workspace's scheduled steps and recurring jobs run again."""
        schedule.set_paused(self.operator(slug), False)
        self.stdout.write(f"The schedule of {slug} is running.")

    def every(self, slug: str, agent: str, name: str, field: list[str], **options: Any) -> None:
        """Have an agent's job started by a cron rule, or replace that rule."""
        actor = self.operator(slug)
        method = methods.find_method(agents.find_agent(actor, agent), MethodRole.JOB_START)
        stated = {key: options[key] for key in ("cron", "time_zone", "overlap")}
        rule = RecurrenceRule.read({**stated, "fields": _read_pairs(field, method)})
        recurrence, _ = recurrences.save_recurrence(actor, agent, name, rule)
        self.stdout.write(f"{recurrence.cron.in_words()}. The next runs are:")
        self.stdout.write("\n".join(map(format_time, recurrence.next_runs)))

    def list_recurrences(self, slug: str | None, as_json: bool, **_: Any) -> None:
        """List recurring jobs."""
        found = Recurrence.objects.filter(**self.scope(slug))
        rows = []
        for recurrence in found.order_by("workspace__slug", "agent__slug", "name"):
            record, workspace = records.recurrence_record(recurrence), recurrence.workspace
            freeze = freezes.holding(rules.current(workspace), recurrence.agent.slug)
            rows.append(
                {
                    "workspace": workspace.slug,
                    **{key: record[key] for key in ("agent", "name", "cron", "time_zone")},
                    "next_run": next(iter(record["next_runs"]), None),
                    "held": workspace.schedule_paused or bool(freeze),
                    "last_run": record["last_run"] and record["last_run"]["status"],
                    "problem": workspace.mask(record["problem"]),
                }
            )
        self.show(rows, as_json=as_json)

    def drop(self, slug: str, agent: str, name: str, **_: Any) -> None:
        """End a recurring job. The jobs that it started run on."""
        recurrences.delete_recurrence(self.operator(slug), agent, name)
        self.stdout.write(f"{name} will start no more jobs.")

    def _step_verb(self, name: str, run: Callable[..., None]) -> ArgumentParser:
        parser = self.verb(name, run, "slug", "job", "case")
        parser.add_argument("index", metavar="INDEX", type=int)
        return parser

    def _tell(self, step: Step) -> None:
        record = records.step_records([step])[0]
        status, at = record["scheduled_status"], record["scheduled_at"]
        self.stdout.write(f"Step {step.index}, scheduled for {at}, is {status}.")


def _read_pairs(pairs: list[str], method: MethodSpec) -> dict[str, Any]:
    """Fields from NAME=VALUE. A multiple choice is given by repeating its name."""
    multiple = {spec.name for spec in method.fields if spec.kind == FieldType.MULTIPLE_CHOICE}
    fields: dict[str, Any] = {}
    for name, equals, value in (pair.partition("=") for pair in pairs):
        if not equals or (name in fields and name not in multiple):
            raise Invalid.at("--field", f"Give {name!r} once, as NAME=VALUE.")
        fields[name] = [*fields.get(name, []), value] if name in multiple else value
    return fields


def _address(options: dict[str, Any]) -> schedule.StepAddress:
    return schedule.StepAddress(options["job"], options["case"], options["index"])
