"""Pages that show and control jobs."""
