"""Store each request's amounts as pages show them, so that a search finds them."""

from typing import Any

from django.db import migrations

from approvals.actions.summary import searchable_amounts
from approvals.actions.tree import Tree
from supervaize.workspaces import masking


@masking.applied(masking.NOTHING)
def keep_amounts(apps: Any, schema_editor: Any) -> None:
    alias = schema_editor.connection.alias
    requests = apps.get_model("approvals.ApprovalRequest").objects.using(alias)
    with_money = requests.filter(as_asked__contains='"x-money"').only("arguments", "as_asked")
    last = 0
    while batch := list(with_money.filter(pk__gt=last).order_by("pk")[:200]):
        for request in batch:
            tree = Tree(request.arguments or {}, request.as_asked.get("arguments_schema"))
            request.amounts = searchable_amounts(tree)
        requests.bulk_update(batch, ["amounts"])
        last = batch[-1].pk


class Migration(migrations.Migration):
    dependencies = [("approvals", "0017_grants_and_amounts")]

    operations = [migrations.RunPython(keep_amounts, migrations.RunPython.noop)]
