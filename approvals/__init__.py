"""Requests for a person: their forms, who may decide them, and what they permit."""
