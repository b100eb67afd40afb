"""The Studio role of the Supervaizer v1 protocol."""

TRANSPORT = "supervaizer"
