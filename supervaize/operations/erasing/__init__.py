"""Erasing what agents and people wrote: finding it, planning what goes, and removing that."""
