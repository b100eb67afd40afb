"""The lists, each with the routes of its rows."""

from supervaize.workbench.admin import agents, audit, channels, keys, members, policies, work

__all__ = ["agents", "audit", "channels", "keys", "members", "policies", "work"]
