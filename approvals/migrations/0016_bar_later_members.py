"""Close to later members each pending request that needs more than one person."""

from collections import defaultdict
from typing import Any

from django.db import migrations


def bar_later_members(apps: Any, schema_editor: Any) -> None:
    alias, needs = schema_editor.connection.alias, defaultdict(list)
    rows = apps.get_model("approvals.Requirement").objects.using(alias)
    for row in rows.filter(request__status="pending", request__earlier_members_only=False):
        if row.policy or row.members or row.teams or row.stage:
            needs[row.request_id].append(row)
    requests = apps.get_model("approvals.ApprovalRequest").objects.using(alias)
    for request, stated in needs.items():
        named = {(*sorted(row.members), *sorted(row.teams)) for row in stated} - {()}
        are_apart = any(row.separate_people or (row.stage or 1) > 1 for row in stated)
        if len(named) > 1 or (len(stated) > 1 and are_apart):
            requests.filter(pk=request).update(earlier_members_only=True)


class Migration(migrations.Migration):
    dependencies = [("approvals", "0015_index_exceptions_to_inboxes")]

    operations = [migrations.RunPython(bar_later_members, migrations.RunPython.noop)]
