"""Pages about a member's own account."""
