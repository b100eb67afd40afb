"""Adding, removing and testing notification channels."""

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db.models import Q
from django.utils.crypto import salted_hmac

from approvals.models import Channel, ChannelKind
from approvals.notifications import chat, notifying
from scheduling import queue
from scheduling.models import Work, WorkKind
from supervaize.db import encryption, transactions
from supervaize.protocol.errors import Invalid
from supervaize.workspaces import rules
from supervaize.workspaces.access import Actor
from supervaize.workspaces.audit import trail
from supervaize.workspaces.models import Team


@transactions.atomic()
def add_channel(actor: Actor, name: str, address: str, team: Team | None = None) -> Channel:
    """Add a channel whose `address` is an email address or an apprise URL."""
    actor.require_manager("manage notification channels")
    address = address.strip()
    kind = ChannelKind.CHAT if "://" in address else ChannelKind.EMAIL
    if kind == ChannelKind.CHAT:
        chat.check_url(address)
    else:
        try:
            validate_email(address)
        except ValidationError:
            raise Invalid.at("address", "Give one email address, or a chat URL.") from None
    actor.workspace.lock()
    # Two teams may share an address, since each has its own requests.
    overlapping = actor.workspace.channels.filter(Q(team=None) | Q(team=team) if team else Q())
    for other in overlapping:
        if notifying.address_of(other) == notifying.comparable(address, kind):
            raise Invalid.at("address", f"The channel {other.name!r} has this address already.")
    trail.record(actor, "channel.added", name, kind=kind, team=team.name if team else None)
    rules.changed(actor.workspace)
    return actor.workspace.channels.create(
        name=name, kind=kind, team=team, encrypted_address=encryption.encrypt(address)
    )


@transactions.atomic()
def remove_channel(actor: Actor, channel: Channel) -> None:
    actor.require_manager("manage notification channels")
    trail.record(actor, "channel.removed", channel.name)
    channel.delete()
    rules.changed(actor.workspace)


@transactions.atomic()
def send_test(actor: Actor, channel: Channel) -> Work:
    actor.require_manager("test a notification channel")
    work = queue.build(
        WorkKind.NOTIFY,
        None,
        workspace=actor.workspace,
        target=channel.name,
        destination=channel.destination,
        arguments={"channel": channel.pk, "occasion": notifying.Occasion.TEST},
    )
    queue.enqueue(work)
    return work


def describe_address(channel: Channel) -> str:
    """An email address, or a chat URL's scheme and a short digest, since all the rest is secret."""
    address = encryption.decrypt(channel.encrypted_address)
    if channel.kind == ChannelKind.EMAIL:
        return address
    digest = salted_hmac("channel", address, algorithm="sha1").hexdigest()
    return f"{address.partition('://')[0]}://… #{digest[:6]}"
