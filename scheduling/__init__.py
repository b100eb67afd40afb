"""Queued work, the django-q2 broker that claims it, and the ways of reaching an agent."""
