"""What 0.2.0 knew of members only in its audit trail, and its requests that need several people."""

from importlib import import_module
from types import SimpleNamespace

from django.apps import apps
from django.db import connection

from supervaize.workspaces import logins, members
from supervaize.workspaces.access import Actor
from supervaize.workspaces.models import Membership, Removal
from tests.support.clients import refund, stages
from tests.support.tenant import command

EDITOR = SimpleNamespace(connection=connection)


def test_sign_ons_removals_and_chosen_addresses_are_recalled(tenant):
    names = ("signed", "never", "chose", "was_given", "removed", "back", "left_group", "unlinked")
    held = {name: tenant.member(name).membership for name in names}
    logins.audit(held["signed"].user, "login.succeeded", authentication="sso+totp")
    logins.audit(held["never"].user, "login.succeeded", authentication="password")
    members.set_email(Actor.member(held["chose"]), held["chose"], "own@example.com", is_chosen=True)
    members.set_email(Actor.member(held["was_given"]), held["was_given"], "first@example.com")
    members.set_email(tenant.operator, held["was_given"], "boss@example.com")
    for name in ("removed", "back"):
        members.remove_member(tenant.operator, held[name])
    tenant.member("back")
    by_groups = Actor(tenant.workspace, "single sign-on", is_installation=True)
    members.end_membership(by_groups, held["left_group"])
    Membership.objects.filter(pk=held["unlinked"].pk).update(is_mapped=True)
    held["unlinked"].user.identities.create(issuer="i", subject="s")
    command("sso", "unlink", "unlinked")
    Removal.objects.all().delete()
    Membership.objects.update(is_mapped=True, email_chosen_at=None)

    module = import_module("supervaize.workspaces.migrations.0011_recall_sign_ons_and_removals")
    module.recall(apps, EDITOR)

    assert [*map(str, Membership.objects.exclude(confirmed_at=None))] == ["signed"]
    assert [*map(str, Membership.objects.exclude(email_chosen_at=None))] == ["chose"]
    assert [one.names for one in Removal.objects.all()] == [["removed", "removed@example.com"]]


def test_pending_requests_that_need_several_are_closed_to_later_members(tenant, bot):
    tenant.member("ana", teams=["a"]), tenant.member("ben", teams=["b"])
    tenant.policy("A", effect="review", action="refund", reviewers={"teams": ["a"]})
    bot.ask(title="stages", stages=stages("a", "b"))
    bot.ask(title="apart", action=refund(), reviewers={"teams": ["b"]})
    bot.ask(title="alike", action=refund(), reviewers={"teams": ["a"]})
    bot.ask(title="one", action=refund())
    requests = tenant.workspace.requests.order_by("pk")
    closed = requests.filter(earlier_members_only=True).values_list("title", flat=True)
    assert list(closed.all()) == ["stages", "apart"]
    requests.update(earlier_members_only=False)
    import_module("approvals.migrations.0016_bar_later_members").bar_later_members(apps, EDITOR)
    assert list(closed.all()) == ["stages", "apart"]
