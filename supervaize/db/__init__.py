"""Database plumbing for every app: column types, encryption and prepared statements."""
