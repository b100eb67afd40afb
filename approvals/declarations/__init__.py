"""Actions whose arguments a manager has declared, and which the server may run itself."""
