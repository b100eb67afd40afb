"""The path by which released migrations import the column types. New code uses `supervaize.db`."""

from supervaize.db.fields import ExactDecimalField, ExactJSONField

__all__ = ["ExactDecimalField", "ExactJSONField"]
