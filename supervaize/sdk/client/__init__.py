"""The client: an account, its jobs and cases, and the requests that they send."""
