"""Declared actions."""

import functools

import httpx
from django.db import models
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from supervaize.db import encryption
from supervaize.protocol import exact_json, limits
from supervaize.protocol.declarations import ActionShape, RunSpec
from supervaize.workspaces.models import Workspace
from supervaize.workspaces.written import WrittenCharField, WrittenJSONField


class DeclarationQuerySet(models.QuerySet["Declaration"]):
    def in_force(self) -> "DeclarationQuerySet":
        return self.filter(is_current=True)

    def kept(self) -> "DeclarationQuerySet":
        return self.filter(definition__isnull=False)


class Declaration(models.Model):
    """One revision of a declared action. None is ever changed, but for dropping its secrets."""

    workspace = models.ForeignKey(Workspace, models.PROTECT, "declarations", db_index=False)
    name = WrittenCharField(max_length=limits.ID_LENGTH)
    revision = models.PositiveIntegerField()
    is_current = models.BooleanField(default=True)
    # Null in the revision that stands for a deletion.
    definition = WrittenJSONField(null=True)
    run_definition = WrittenJSONField(null=True)
    secret_header_names = WrittenJSONField(default=list)
    # Only the current revision has them.
    encrypted_secret_headers = models.TextField(blank=True, default="")
    saved_by = models.TextField()
    saved_at = models.DateTimeField(default=timezone.now)

    objects = DeclarationQuerySet.as_manager()

    class Meta:
        verbose_name = _("declared action")
        constraints = (
            models.UniqueConstraint(
                fields=("workspace", "name", "revision"), name="declaration_revision_once"
            ),
            models.UniqueConstraint(
                fields=("workspace", "name"),
                condition=models.Q(is_current=True),
                name="one_current_declaration",
            ),
        )

    def __str__(self) -> str:
        return _("%(name)s, revision %(revision)d") % {"name": self.name, "revision": self.revision}

    def get_absolute_url(self) -> str:
        return reverse("admin:approvals_declaration_version", args=[self.pk])

    @functools.cached_property
    def shape(self) -> ActionShape:
        return ActionShape.model_validate(self.definition)

    @functools.cached_property
    def run(self) -> RunSpec | None:
        return RunSpec.model_validate(self.run_definition) if self.run_definition else None

    @property
    def host(self) -> str:
        """The host that the server calls, in ASCII so that no look-alike passes, with any port."""
        return httpx.URL(self.run.url).netloc.decode() if self.run else ""

    @property
    def origin(self) -> str:
        return f"{httpx.URL(self.run.url).scheme}://{self.host}" if self.run else ""

    def secret_headers(self) -> dict[str, str]:
        token = self.encrypted_secret_headers
        return exact_json.loads(encryption.decrypt(token)) if token else {}

    def why_it_no_longer_runs(self, agent: str) -> str | None:
        """How a later revision has ended what this agent asked under this one, if any has."""
        later = Declaration.objects.filter(
            workspace=self.workspace_id, name=self.name, revision__gt=self.revision
        )
        for one in later.defer("definition").order_by("revision"):
            if one.run is None:
                return f"The server no longer runs {self.name!r}."
            if one.origin != self.origin:
                return f"{self.name!r} now goes to another host."
            if agent not in one.run.agents:
                return f"{agent!r} may no longer ask for {self.name!r}."
        return None
