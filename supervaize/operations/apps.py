from importlib import import_module

from django.apps import AppConfig

from supervaize.db import poolers


class OperationsConfig(AppConfig):
    name = "supervaize.operations"

    def ready(self) -> None:
        poolers.check_first_connection()
        # These listen for changes of members and for new keys, whichever command makes them.
        import_module("supervaize.operations.account_mail")
        import_module("supervaize.operations.approvals.standing")
        import_module("supervaize.operations.approvals.cover")
