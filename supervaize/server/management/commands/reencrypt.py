from typing import Any

from django.db.models import QuerySet

from supervaize.db import encryption, transactions
from supervaize.workspaces import logins
from supervaize.workspaces.commands import SupervaizeCommand


class Command(SupervaizeCommand):
    help = "Encrypt every stored secret under the current secret key, so that old ones can go."

    def handle(self, *args: Any, **options: Any) -> None:
        count = logins.reencrypt_second_factors()
        for rows, name in encryption.encrypted_columns():
            # One row at a time, since holding several locks could deadlock with a request.
            for pk in list(rows.values_list("pk", flat=True)):
                count += _reencrypt(rows.filter(pk=pk), name)
        self.stdout.write(f"Encrypted {count} secret(s) under the current key.")


@transactions.atomic()
def _reencrypt(row: QuerySet[Any], column: str) -> int:
    encrypted = row.select_for_update(no_key=True).values_list(column, flat=True).first()
    if encrypted is None:
        return 0
    return row.update(**{column: encryption.rotate(encrypted)})
