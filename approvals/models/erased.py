"""The ids of erased requests, which stay taken without being readable."""

from django.db import models

from supervaize.workspaces.models import Workspace


class ErasedIdKey(models.Model):
    """The key of a workspace's erased ids. It is its own, so it survives a new secret key."""

    workspace = models.OneToOneField(Workspace, models.PROTECT, related_name="+")
    encrypted_key = models.TextField()

    def __str__(self) -> str:
        return f"key of {self.workspace}"


class ErasedId(models.Model):
    workspace = models.ForeignKey(Workspace, models.PROTECT, "erased_ids", db_index=False)
    digest = models.CharField(max_length=64)
    was_redeemed = models.BooleanField()

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=("workspace", "digest"), name="erased_id_once"),
        )

    def __str__(self) -> str:
        return self.digest
