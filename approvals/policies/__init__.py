"""A workspace's policies: editing them, matching them and routing requests by them."""
