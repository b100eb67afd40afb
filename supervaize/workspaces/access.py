"""Who is acting, and what they may do."""

from dataclasses import dataclass
from typing import ClassVar, Self, TypeVar

from django.conf import settings
from django.db import models

from supervaize.protocol.errors import Forbidden, Invalid, NotFound
from supervaize.workspaces.models import Membership, Role, Workspace

# The key of the WSGI environment under which the server learns whose request it has served.
WORKSPACE_KEY = "supervaize.workspace"

_REMOTE = ("api_key", "slack")
_Row = TypeVar("_Row", bound=models.Model, covariant=True)


@dataclass(frozen=True)
class Actor:
    """A member, an agent's key, or the installation itself, always within one workspace."""

    workspace: Workspace
    label: str
    membership: Membership | None = None
    agent_slugs: tuple[str, ...] = ()
    answer_for_users: bool = False
    # Any of `agent_slugs` may be the one that is speaking.
    agent_is_guessed: bool = False
    is_installation: bool = False
    # How they proved who they are, such as "password+totp". A vote's audit event says so.
    authentication: str | None = None
    # They act on many requests with one press.
    in_bulk: bool = False
    # Of the API key that an agent spoke with.
    key_prefix: str = ""

    @classmethod
    def member(cls, membership: Membership, authentication: str | None = None) -> Self:
        label = f"user:{membership}"
        return cls(membership.workspace, label, membership, authentication=authentication)

    @classmethod
    def agent(cls, workspace: Workspace, *slugs: str, answer_for_users: bool = False) -> Self:
        label = f"agent:{','.join(slugs)}"
        return cls(workspace, label, agent_slugs=slugs, answer_for_users=answer_for_users)

    @classmethod
    def operator(cls, workspace: Workspace) -> Self:
        """Whoever runs a management command."""
        return cls(workspace, "operator", is_installation=True)

    @classmethod
    def system(cls, workspace: Workspace) -> Self:
        return cls(workspace, "system", is_installation=True)

    @classmethod
    def policy(cls, workspace: Workspace, name: str) -> Self:
        return cls(workspace, f"policy:{name}")

    @classmethod
    def grant(cls, workspace: Workspace, grant_id: str) -> Self:
        return cls(workspace, f"grant:{grant_id}")

    @property
    def name(self) -> str:
        return str(self.membership or self.label)

    @property
    def is_manager(self) -> bool:
        if self.membership:
            return self.membership.role == Role.MANAGER
        return self.is_installation

    def sees(self, agent_slug: str) -> bool:
        return not self.agent_slugs or agent_slug in self.agent_slugs

    def require_manager(self, doing: str) -> None:
        if not self.is_manager:
            raise Forbidden(f"Only a manager can {doing}.")

    def require_recent_sign_on(self, doing: str) -> None:
        """Refuse the key or Slack user of a member whom groups govern, and who may have left."""
        hours, is_remote = settings.SUPERVAIZE_SESSION_HOURS, self.authentication in _REMOTE
        if is_remote and self.membership and not self.membership.is_confirmed(hours=hours):
            raise Forbidden(
                f"Groups give you your access, so a key or Slack can {doing} only within {hours} "
                f"hours of your last sign-on. Sign on at {settings.SUPERVAIZE_BASE_URL}/admin/.",
                code="sign_on_needed",
            )

    def require_agent(self, doing: str) -> None:
        if not self.agent_slugs:
            raise Forbidden(f"Only an agent's key can {doing}; this is a user's key.")

    def require_control(self, agent_slug: str, doing: str) -> None:
        if not self.is_manager and agent_slug not in self.agent_slugs:
            raise Forbidden(f"Only a manager or the agent itself can {doing}.")

    def require_leave_to_start(self, agent_slug: str, doing: str) -> None:
        """As `require_control`, for what sets an agent to work. A leaver's key can only stop it."""
        self.require_control(agent_slug, doing)
        self.require_recent_sign_on(doing)

    def own_agent_slug(self, named: str | None) -> str:
        if named is None:
            if len(self.agent_slugs) > 1:
                served = ", ".join(self.agent_slugs)
                raise Invalid.at("agent", f"This key serves several agents. Name one of {served}.")
            return self.agent_slugs[0]
        if named not in self.agent_slugs:
            raise NotFound(f"This key serves no agent {named!r}.")
        return named


class ScopedQuerySet(models.QuerySet[_Row]):
    """Rows of a model with a `workspace`. An agent's key sees only that agent's."""

    agent_slug_path: ClassVar[str] = "agent__slug"

    def visible_to(self, actor: Actor) -> Self:
        rows = self.filter(workspace=actor.workspace)
        if actor.agent_slugs:
            return rows.filter(**{f"{self.agent_slug_path}__in": actor.agent_slugs})
        return rows
