"""Workspaces, their members and keys, and the audit trail."""

import secrets
from collections.abc import Mapping
from datetime import timedelta

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from supervaize.db import encryption
from supervaize.db.fields import ExactJSONField
from supervaize.db.prepared import Prepared
from supervaize.protocol import exact_json
from supervaize.workspaces import masking
from supervaize.workspaces.audit import facts
from supervaize.workspaces.audit.export_format import FIRST_PREVIOUS_HASH
from supervaize.workspaces.written import WrittenCharField, WrittenJSONField, WrittenTextField


class Workspace(models.Model):
    """A tenant. Its slug never changes: idempotency keys and audit hashes derive from it."""

    slug = models.CharField(max_length=100, unique=True, editable=False)
    schedule_paused = models.BooleanField(default=False)
    decides_in_slack = models.BooleanField(default=False)
    # Each value that was ever a secret parameter or a secret header here, with its name.
    encrypted_secrets = models.TextField(blank=True, default="")
    # When it was last restored from a backup that may have missed something.
    restored_at = models.DateTimeField(null=True, editable=False)
    # From then until a manager resumes them, no policy or grant approves.
    policies_paused = models.BooleanField(default=False, editable=False)
    created_at = models.DateTimeField(default=timezone.now)

    # Not a column: the audit head's, if it was read along with this row.
    rules_version: str | None = None
    # Not a column: what masks in place of secrets that cannot be read.
    stand_in_mask: masking.Mask | None = None

    class Meta:
        ordering = ("slug",)

    def __str__(self) -> str:
        return self.slug

    @property
    def mask(self) -> masking.Mask:
        return self.stand_in_mask or masking.mask_of(self.encrypted_secrets)

    def mask_from_now_on(self, names_by_secret: Mapping[str, str]) -> None:
        """Add to the secrets that are masked. The caller holds the workspace's lock."""
        self.refresh_from_db(fields=["encrypted_secrets"])
        known = masking.secrets_in(self.encrypted_secrets)
        if names_by_secret.keys() - known.keys():
            added = exact_json.dumps({**known, **names_by_secret})
            self.encrypted_secrets = encryption.encrypt(added)
            self.save(update_fields=["encrypted_secrets"])

    def lock(self) -> None:
        """Serialise with every other audited change here. Lock no job before or after it."""
        self.lock_settings()
        self.lock_audit_head()

    def lock_settings(self) -> None:
        """Keep out changes of members, policies and other settings. Take it before any job's."""
        Workspace.objects.filter(pk=self.pk).select_for_update(no_key=True).exists()

    def lock_audit_head(self) -> "AuditHead":
        """Keep every other audited change here from committing. Take it after any other lock."""
        (head,) = _locked_head(self.pk)
        return head


def new_version() -> str:
    return secrets.token_hex(16)


class AuditHead(models.Model):
    """The end of a workspace's audit chain. Its row is the last lock that a change takes."""

    workspace = models.OneToOneField(Workspace, models.PROTECT, related_name="+")
    sequence = models.PositiveBigIntegerField(default=0)
    hash = models.CharField(max_length=64, default=FIRST_PREVIOUS_HASH)
    # Changes whenever members, teams, policies or channels do. See `rules`.
    rules_version = models.CharField(max_length=64, default=new_version)

    def __str__(self) -> str:
        return f"event {self.sequence}"


@Prepared
def _locked_head(workspace: int) -> models.QuerySet[AuditHead]:
    return AuditHead.objects.select_for_update(no_key=True).filter(workspace=workspace)


DAYS_FROM_SIGN_ON = 30


class Role(models.TextChoices):
    VIEWER = "viewer", _("Viewer")
    REVIEWER = "reviewer", _("Reviewer")
    MANAGER = "manager", _("Manager")


class Team(models.Model):
    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="teams")
    name = models.CharField(max_length=200)

    class Meta:
        ordering = ("name",)
        constraints = (
            models.UniqueConstraint(fields=("workspace", "name"), name="team_name_once"),
        )

    def __str__(self) -> str:
        return self.name


class Membership(models.Model):
    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="memberships")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=20, choices=Role)
    teams = models.ManyToManyField(Team, related_name="members")
    # A login may span workspaces, so a page changes this and not the login's. None means that one.
    own_email = models.CharField(max_length=254, null=True)
    # Set if they saved `own_email` themselves, so that a link to reset their password may go there.
    email_chosen_at = models.DateTimeField(null=True)
    # Earlier addresses and logins, and the addresses that they sign on with. See `same_person`.
    former_names = ExactJSONField(default=list)
    # Single sign-on made it, and keeps it in line with the person's groups.
    is_mapped = models.BooleanField(default=False)
    # When the provider last listed a group that gives it.
    confirmed_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        verbose_name = _("member")
        constraints = (
            models.UniqueConstraint(fields=("workspace", "user"), name="member_once"),
            models.CheckConstraint(condition=models.Q(role__in=Role.values), name="member_role"),
        )

    def __str__(self) -> str:
        return self.user.get_username()

    @property
    def email(self) -> str:
        return self.user.email if self.own_email is None else self.own_email

    @property
    def may_decide(self) -> bool:
        return self.role != Role.VIEWER and self.user.is_active

    @property
    def names(self) -> list[str]:
        return [name for name in (self.user.username, self.email, *self.former_names) if name]

    def is_confirmed(self, *, hours: float) -> bool:
        """Whether it needs no provider's word, or had that within so many hours."""
        since = timezone.now() - timedelta(hours=hours)
        return not self.is_mapped or (self.confirmed_at is not None and self.confirmed_at > since)

    @property
    def has_lapsed(self) -> bool:
        """Whether the provider's word is too old for them to read anything, by key or message."""
        return not self.is_confirmed(hours=DAYS_FROM_SIGN_ON * 24)


class Removal(models.Model):
    """A member whom a manager or the operator removed. Their groups do not bring them back."""

    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="removals")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    names = ExactJSONField(default=list)
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return self.user.get_username()

    @property
    def email(self) -> str:
        return next((name for name in self.names if "@" in name), "")


class Preferences(models.Model):
    """What a person chose for all their workspaces and browsers."""

    user = models.OneToOneField(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="preferences"
    )
    # Empty for the browser's own.
    time_zone = models.CharField(max_length=100, blank=True)

    def __str__(self) -> str:
        return f"preferences of {self.user}"


class Cover(models.Model):
    """A period in which the member `by` may decide what `member` could. None overlap."""

    member = models.ForeignKey(Membership, models.CASCADE, related_name="covers")
    by = models.ForeignKey(Membership, models.CASCADE, related_name="covering")
    starts_at = models.DateTimeField()
    ends_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"{self.by} for {self.member}"


class ApiKey(models.Model):
    """A user key (`membership`) or an agent key (`agent_slugs`). Only its digest is stored."""

    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="keys")
    prefix = models.CharField(max_length=20, unique=True)
    digest = models.CharField(max_length=64, unique=True)
    membership = models.ForeignKey(Membership, models.CASCADE, null=True, related_name="keys")
    agent_slugs = ExactJSONField(null=True)
    answer_for_users = models.BooleanField(default=False)
    # A username, which outlives the membership. Empty for a key made at the command line.
    created_by = models.CharField(max_length=150, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    revoked_at = models.DateTimeField(null=True)
    label = WrittenCharField(max_length=200, blank=True, default="")
    expires_at = models.DateTimeField(null=True)
    # To within five minutes.
    last_used_at = models.DateTimeField(null=True)

    class Meta:
        verbose_name = _("API key")
        constraints = (
            models.CheckConstraint(
                condition=models.Q(membership=None, agent_slugs__isnull=False)
                | models.Q(membership__isnull=False, agent_slugs=None, answer_for_users=False),
                name="key_for_user_or_agents",
            ),
        )

    def __str__(self) -> str:
        return self.prefix

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()


class AuditEvent(models.Model):
    """One link of a workspace's hash chain. Triggers refuse every change but erasing its text.

    People and things are named in text, not by foreign key, so the record outlives them.
    """

    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="audit_events")
    sequence = models.PositiveBigIntegerField()
    at = models.DateTimeField()
    actor = models.TextField()
    event = models.CharField(max_length=50)
    subject = WrittenTextField()
    details = WrittenJSONField()
    previous_hash = models.CharField(max_length=64)
    hash = models.CharField(max_length=64)
    # These are null in an event from before 0.3.0. See `audit.hashing`. Erasing drops the salt.
    salt = models.CharField(max_length=32, null=True)
    written_sha256 = models.CharField(max_length=64, null=True)
    # What erasing leaves in `subject` and `details`. Null if it cannot be erased.
    kept_subject = models.TextField(null=True)
    kept_details = ExactJSONField(null=True)
    # For an erased event from before 0.3.0, the sequence of the one that vouches for what stays.
    vouched_by = models.PositiveBigIntegerField(null=True)

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=("workspace", "sequence"), name="audit_link_once"),
        )

    def __str__(self) -> str:
        return f"{self.sequence}: {self.event}"

    @property
    def is_trimmed(self) -> bool:
        """Whether it has lost only some of the values that a policy lists."""
        return self.vouched_by is not None and facts.is_trimmed(self.event, self.details)

    @property
    def is_erased(self) -> bool:
        return self.salt is None if self.written_sha256 else self.vouched_by is not None


class SigningKey(models.Model):
    """The one Ed25519 key that signs audit exports, kept here so that all hosts share it."""

    encrypted_private_key = models.TextField()

    class Meta:
        constraints = (models.CheckConstraint(condition=models.Q(id=1), name="one_signing_key"),)

    def __str__(self) -> str:
        return "audit signing key"


class Invitation(models.Model):
    """A link that lets one person join, under a login that only they control."""

    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="invitations")
    digest = models.CharField(max_length=64, unique=True)
    invitee = WrittenCharField(max_length=200)
    role = models.CharField(max_length=20, choices=Role)
    teams = models.ManyToManyField(Team, related_name="+")
    invited_by = models.ForeignKey(Membership, models.CASCADE, related_name="invitations")
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.invitee


class Identity(models.Model):
    """A person as an OpenID Connect provider knows them, and their login here."""

    issuer = models.CharField(max_length=500)
    subject = WrittenCharField(max_length=255)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="identities")
    # The agents' keys that they made under a login that was merged into this one.
    earlier_keys = ExactJSONField(default=list)
    # As of the last sign-on. Besides `email`, the addresses hold such claims as `upn`.
    email = models.CharField(max_length=254, blank=True, default="")
    addresses = ExactJSONField(default=list)
    # Null if the provider did not list them.
    groups = ExactJSONField(null=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=("issuer", "subject"), name="identity_once"),
            models.UniqueConstraint(fields=("user", "issuer"), name="one_identity_at_an_issuer"),
        )

    def __str__(self) -> str:
        return f"{self.subject} at {self.issuer}"


class TypedAddress(models.Model):
    """Marks a login whose address was typed into an invitation, and so may be somebody else's."""

    user = models.OneToOneField(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="typed_address"
    )

    def __str__(self) -> str:
        return self.user.email


class GroupMapping(models.Model):
    """The role and teams that a provider's group gives its people in a workspace."""

    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="group_mappings")
    group = WrittenCharField(max_length=500)
    role = models.CharField(max_length=20, choices=Role)
    teams = models.ManyToManyField(Team, related_name="+")

    class Meta:
        verbose_name = _("single sign-on group")
        constraints = (models.UniqueConstraint(fields=("workspace", "group"), name="group_once"),)

    def __str__(self) -> str:
        return self.group
