import json
import logging
from typing import Any

from django.db import migrations, models

import supervaize.db.fields
from supervaize.db import encryption

logger = logging.getLogger(__name__)


def collect_secrets(apps: Any, schema_editor: Any) -> None:
    for workspace in apps.get_model("workspaces", "Workspace").objects.all():
        found: dict[str, str] = {}
        for agent in workspace.agents.exclude(encrypted_parameters=""):
            try:
                stored = json.loads(encryption.decrypt(agent.encrypted_parameters))
            except encryption.Undecryptable as error:
                logger.warning("The parameters of %s will not be masked. %s", agent.slug, error)
                continue
            declared = agent.declaration.get("parameters", [])
            secret = {parameter["name"] for parameter in declared if parameter.get("is_secret")}
            found |= {
                entry["value"]: name
                for name, entry in stored.items()
                if entry["secret"] or name in secret
            }
        if found:
            workspace.encrypted_secrets = encryption.encrypt(json.dumps(found))
            workspace.save(update_fields=["encrypted_secrets"])


class Migration(migrations.Migration):
    dependencies = [
        ("workspaces", "0003_key_created_by"),
        ("cases", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="membership",
            name="former_names",
            field=supervaize.db.fields.ExactJSONField(default=list),
        ),
        migrations.AddField(
            model_name="membership",
            name="own_email",
            field=models.CharField(max_length=254, null=True),
        ),
        migrations.AddField(
            model_name="workspace",
            name="encrypted_secrets",
            field=models.TextField(blank=True, default=""),
        ),
        migrations.RunPython(collect_secrets, migrations.RunPython.noop),
    ]
