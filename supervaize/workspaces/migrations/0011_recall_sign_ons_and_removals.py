"""Fill the new columns from the audit trail, which has recorded each of these facts."""

from typing import Any

from django.db import migrations

_UNLINKED = "login.unlinked_from_sso"
_EVENTS = ("login.succeeded", "member.email_changed", "member.removed", "member.added", _UNLINKED)


def recall(apps: Any, schema_editor: Any) -> None:
    def rows(name: str) -> Any:
        return apps.get_model(name).objects.using(schema_editor.connection.alias)

    signed_on, chosen, addresses = {}, {}, {}
    removed: dict[Any, Any] = {}
    unlinked: dict[Any, Any] = {}
    for event in rows("workspaces.AuditEvent").filter(event__in=_EVENTS).order_by("pk").iterator():
        key = (event.workspace_id, event.subject)
        if event.event == "member.email_changed":
            chosen[key] = event.at if event.actor == f"user:{event.subject}" else None
            addresses[key] = event.details.get("after")
        elif event.event == "member.added":
            removed.pop(key, None)
            chosen.pop(key, None)
        elif event.event == _UNLINKED:
            unlinked[key] = event.at
        elif event.event == "member.removed":
            # Unlinking ends what groups gave in the same transaction, so at the same time.
            if event.actor != "single sign-on" and unlinked.get(key) != event.at:
                removed[key] = event.at
        elif event.details.get("authentication", "").startswith("sso"):
            signed_on[key] = event.at
    for member in rows("workspaces.Membership").select_related("user"):
        key = (member.workspace_id, member.user.username)
        member.confirmed_at = signed_on.get(key) if member.is_mapped else None
        member.email_chosen_at = chosen.get(key) if member.own_email else None
        member.save(update_fields=["confirmed_at", "email_chosen_at"])
    for key, at in removed.items():
        for user in rows("auth.User").filter(username=key[1]):
            names = [name for name in (user.username, user.email, addresses.get(key)) if name]
            rows("workspaces.Removal").create(
                workspace_id=key[0], user=user, names=names, created_at=at
            )


class Migration(migrations.Migration):
    dependencies = [("workspaces", "0010_one_person_and_leavers")]

    operations = [migrations.RunPython(recall, migrations.RunPython.noop)]
