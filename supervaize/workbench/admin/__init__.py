"""The lists, each with the routes of its rows."""

from supervaize.workbench.admin import (
    agents,
    audit,
    channels,
    declarations,
    groups,
    keys,
    members,
    policies,
    work,
)

__all__ = [
    "agents",
    "audit",
    "channels",
    "declarations",
    "groups",
    "keys",
    "members",
    "policies",
    "work",
]
