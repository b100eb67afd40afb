"""What server and SDK agree on: statuses, errors, limits and message shapes. No Django."""
