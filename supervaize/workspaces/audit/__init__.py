"""The audit trail: writing it, the format of its export, and verifying an export."""
