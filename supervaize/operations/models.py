import zlib
from typing import Any

from django.db import models
from django.utils import timezone

from supervaize.db.fields import ExactJSONField
from supervaize.protocol import exact_json, limits
from supervaize.workspaces.models import Workspace


class Receipt(models.Model):
    """The answer to a write that carried an idempotency key, stored with the write itself."""

    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="+", db_index=False)
    digest = models.CharField(max_length=64, unique=True)
    fingerprint = models.CharField(max_length=64)
    # A receipt is kept while this job is open, since a replay may come years later.
    job_id = models.CharField(max_length=limits.ID_LENGTH, blank=True)
    status = models.PositiveSmallIntegerField(default=0)
    # The answer, as `api.idempotency` packs it. Erasing drops it. With none, it is never pruned.
    packed = models.BinaryField(null=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        indexes = (models.Index(fields=["workspace", "job_id"]),)

    def __str__(self) -> str:
        return self.digest

    def pack(self, answer: Any) -> None:
        self.packed = zlib.compress(exact_json.dumps(answer).encode())

    @staticmethod
    def unpacked(packed: bytes | memoryview | None) -> Any:
        return exact_json.loads(zlib.decompress(packed)) if packed else None


class UnfinishedErasure(models.Model):
    """What an erasure has yet to remove. If it is cut short, the next one finishes this first."""

    workspace = models.ForeignKey(Workspace, models.PROTECT, related_name="+")
    plan = ExactJSONField()

    def __str__(self) -> str:
        return f"erasure {self.pk}"
