"""Freezing an agent or a workspace."""

from pydantic import Field

from supervaize.protocol.base import Document, Message
from supervaize.protocol.values import Time


class FreezeOrder(Message):
    reason: str = Field(min_length=1, max_length=1000)


class UnfreezeOrder(Message):
    revoke: bool | None = Field(
        None, description="First withdraw the unspent approvals. By default, only after a restore."
    )


class FreezeRecord(Document):
    agent: str | None = Field(description="Null for the whole workspace.")
    frozen: bool = Field(
        description="Whether it is held now, by its own freeze or the workspace's."
    )
    reason: str | None = None
    frozen_by: str | None = None
    frozen_at: Time | None = None
    policies_paused: bool = Field(False, description="Since a restore, no policy approves.")
    withdrawn: list[str] = Field([], description="The ids of the approvals that were withdrawn.")
