from typing import Any

from django.apps import apps
from django.db import transaction

from supervaize.workspaces import encryption
from supervaize.workspaces.commands import SupervaizeCommand


class Command(SupervaizeCommand):
    help = "Encrypt every stored secret under the current secret key, so that old ones can go."

    @transaction.atomic
    def handle(self, *args: Any, **options: Any) -> None:
        count = 0
        for model in apps.get_models():
            for name in (f.name for f in model._meta.fields if f.name.startswith("encrypted_")):
                rows = model._base_manager.exclude(**{name: ""})
                for pk, sealed in rows.select_for_update().values_list("pk", name):
                    fresh = encryption.encrypt(encryption.decrypt(sealed))
                    count += rows.filter(pk=pk).update(**{name: fresh})
        self.stdout.write(f"Encrypted {count} secret(s) under the current key.")
