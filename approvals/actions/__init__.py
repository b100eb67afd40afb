"""The action that an approval permits, and a reviewer's edits to it."""
