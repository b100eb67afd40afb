"""Tenants, their members and keys, and the audit trail."""
