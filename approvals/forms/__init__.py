"""Django forms built from `supervaizer_form` definitions."""
