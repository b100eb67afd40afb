"""Which agents are frozen. This is cached with the rules, so `rules.relied_on` covers it too."""

from cases.models import Agent, Freeze
from supervaize.protocol.errors import Frozen
from supervaize.workspaces.rules import Rules


def in_force(current: Rules) -> list[Freeze]:
    return current.get(_read)


def holding(current: Rules, *slugs: str) -> Freeze | None:
    """A freeze that holds one of these agents: the workspace's, or else an agent's own."""
    return next(
        (one for one in in_force(current) if not one.agent or one.agent.slug in slugs), None
    )


def refusal(current: Rules, agent: Agent, consequence: str) -> Frozen | None:
    """The error for something that a frozen agent cannot have done, or None if it is not frozen."""
    if (freeze := holding(current, agent.slug)) is None:
        return None
    return Frozen(f"{freeze.subject} is frozen, so {consequence} until a manager unfreezes it.")


def _read(workspace: int) -> list[Freeze]:
    found = Freeze.objects.filter(workspace=workspace).select_related("workspace", "agent")
    return sorted(found, key=lambda one: one.agent_id or 0)
