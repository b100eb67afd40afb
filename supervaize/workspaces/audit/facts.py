"""What stays of an audit event once the text in it has been erased. Needs no Django."""

from typing import Any, NamedTuple

from supervaize.protocol.statuses import RequestStatus
from supervaize.workspaces.audit import listed_values
from supervaize.workspaces.audit.listed_values import ERASED, NOTES

END_USER = "end-user"
ABOUT_A_REQUEST = ("request.", "redemption.")
# It repeats an erased change of a policy, with the values that were not erased.
REPEATING = "policy.trimmed"
OF_A_RULE = ("policy.created", "policy.changed", "policy.deleted", REPEATING)
# The others record who may do what, which nobody can erase.
ERASABLE = (
    *ABOUT_A_REQUEST,
    *OF_A_RULE,
    *("job.", "grant.", "file.", "work.", "recurrence."),
    *("schedule.run_now", "schedule.rescheduled", "schedule.cancelled"),
    *("agent.frozen", "workspace.frozen", "policy.refused_request"),
)
_ENDINGS = {f"request.{status}" for status in RequestStatus}
_NAMED_BY_US = ("grant.", "work.", "agent.", "workspace.", "policy.")
# A key that is not listed goes, so a new one is safe until somebody has thought about it.
_KEPT = {
    *("round", "revision", "kind", "decision", "status", "code", "stage", "amounts", "agent"),
    *("authentication", "via", "on_behalf_of", "requirements", "require_comment", "teams"),
    *("policy", "grant_id", "count", "run", "declaration_revision", "tool_error", "size"),
    *("expires_at", "due_at", "finished_at", "was", "to"),
}
_OF_MEMBERS_AND_POLICIES = {"voter", "decided_by", "policies", NOTES}
_REASSIGNED = ("before", "after")
_OF_A_POLICY = ("name", "effect", "revision")


class Subject(NamedTuple):
    """What an event is about: as its agent named it, and by a name of ours that outlasts that."""

    written: str
    kept: str


def is_erasable(event: str) -> bool:
    return event.startswith(ERASABLE)


def is_trimmed(event: str, details: dict[str, Any]) -> bool:
    """Whether an erased event from before 0.3.0 has lost only some of a policy's values."""
    return event in OF_A_RULE or NOTES in details


def has_old_text(event: str, details: dict[str, Any], *, is_erased: bool) -> bool:
    """Whether an event from before 0.3.0 still has text that an erasure could take."""
    return not is_erased or is_trimmed(event, details)


def may_gain_amounts(event: str) -> bool:
    """Whether an event from before 0.3.0 is given its request's amounts as it is erased."""
    return event in _ENDINGS


def kept_subject(event: str, subject: str) -> str:
    return subject if event.startswith(_NAMED_BY_US) else ERASED


def kept_name(name: str) -> str:
    """An actor or a voter. A member keeps their name, and an agent's own user does not."""
    return END_USER if name.startswith(f"{END_USER}:") else name


def kept_policies(policies: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The policies that applied, without their reasons, which quote the arguments."""
    return [{key: one[key] for key in _OF_A_POLICY if key in one} for one in policies]


def written_in(event: str, actor: str, details: dict[str, Any]) -> list[Any]:
    """What an event says of its subject, apart from what members are called and policies say."""
    names = (actor, details.get("voter", ""), *details.get("decided_by", ()))
    end_users = [name.partition(":")[2] for name in names if kept_name(name) != name]
    ours = _KEPT | _OF_MEMBERS_AND_POLICIES
    if event == "request.reassigned":
        ours = ours.union(_REASSIGNED)
    return [*end_users, *(value for key, value in details.items() if key not in ours)]


def kept_details(event: str, details: dict[str, Any]) -> dict[str, Any]:
    if event in OF_A_RULE:
        return dict(listed_values.erased(details, listed_values.in_change(details)))
    kept = {key: value for key, value in details.items() if key in _KEPT}
    # A refused redemption names whatever action its sender made up.
    if (action := details.get("action")) and event != "redemption.refused":
        kept["action"] = {"name": action["name"]} if isinstance(action, dict) else action
    if "policies" in details:
        kept["policies"] = kept_policies(details["policies"])
    if "voter" in details:
        kept["voter"] = kept_name(details["voter"])
    if "decided_by" in details:
        kept["decided_by"] = [*map(kept_name, details["decided_by"])]
    if event == "request.reassigned":
        kept |= {key: details[key] for key in _REASSIGNED if key in details}
    return kept
