"""Pack the answers that were stored as plain JSON, as `api.idempotency` reads them."""

import zlib
from typing import Any

from django.db import migrations

from supervaize.protocol import exact_json


def _with_no_echoes(answer: Any) -> Any:
    if isinstance(answer, list):
        return [_with_no_echoes(record) for record in answer]
    return {"record": answer or {}, "echoed": []}


def pack(apps: Any, schema_editor: Any) -> None:
    plain = apps.get_model("operations", "Receipt").objects.filter(packed=None).exclude(body="")
    last = 0
    while batch := list(plain.filter(pk__gt=last).order_by("pk")[:200]):
        for receipt in batch:
            answer = _with_no_echoes(exact_json.loads(receipt.body))
            receipt.packed = zlib.compress(exact_json.dumps(answer).encode())
            receipt.save(update_fields=["packed"])
        last = batch[-1].pk


class Migration(migrations.Migration):
    dependencies = [("operations", "0002_packed_receipts")]

    operations = [migrations.RunPython(pack)]
