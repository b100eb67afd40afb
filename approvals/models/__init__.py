"""Requests, their votes and redemptions, and a workspace's policies and channels."""

from approvals.models.attached import Addressee, Comment, File
from approvals.models.declarations import Declaration
from approvals.models.erased import ErasedId, ErasedIdKey
from approvals.models.grants import Grant
from approvals.models.policies import (
    BudgetAccount,
    BudgetEntry,
    Channel,
    ChannelKind,
    Policy,
    PolicyVersion,
)
from approvals.models.redemptions import Redemption
from approvals.models.requests import ApprovalRequest, RequestQuerySet
from approvals.models.summaries import Subtotal, Summary
from approvals.models.votes import Requirement, Via, Vote

__all__ = [
    "Addressee",
    "ApprovalRequest",
    "BudgetAccount",
    "BudgetEntry",
    "Channel",
    "ChannelKind",
    "Comment",
    "Declaration",
    "ErasedId",
    "ErasedIdKey",
    "File",
    "Grant",
    "Policy",
    "PolicyVersion",
    "Redemption",
    "RequestQuerySet",
    "Requirement",
    "Subtotal",
    "Summary",
    "Via",
    "Vote",
]
