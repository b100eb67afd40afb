"""Agents, and the jobs, cases and steps that they report."""
