"""Copies a workspace's one summary 100,000 times: 40 reviewers, 10 actions, the last 25 days."""

import os
import sys
from datetime import timedelta
from importlib import import_module

import django
from django.apps import apps
from django.db import connection

os.environ["DJANGO_SETTINGS_MODULE"] = "supervaize.settings"
django.setup()
Summary = apps.get_model("approvals.Summary")
model = Summary.objects.get(workspace__slug=sys.argv[1])


def copy(n):
    votes = [model.facts["votes"][0] | {"by": f"member-{n % 40}", "after_ms": n * 7919 % 10**7}]
    return Summary(
        workspace=model.workspace,
        request_key=10**9 + n,
        decided_at=model.decided_at - timedelta(days=25) * (1 - n / 100_000),
        facts=model.facts | {"action": f"seeded-{n // 40 % 10}", "votes": votes},
    )


Summary.objects.bulk_create(map(copy, range(100_000)), 1000)
while import_module("approvals.figures").add_up(model.workspace):
    pass
with connection.cursor() as cursor:
    cursor.execute("VACUUM ANALYZE" if connection.vendor == "postgresql" else "ANALYZE")
