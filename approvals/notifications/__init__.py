"""Telling reviewers of requests, by email and in chat."""
