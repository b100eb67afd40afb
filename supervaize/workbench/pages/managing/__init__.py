"""Pages for managers: the overview and policies."""
