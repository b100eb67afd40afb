"""Pages for reviewers: the inbox, a request, and cover."""
