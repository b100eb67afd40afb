"""What hangs on a request: files, comments, and its place in inboxes."""

from django.db import models
from django.utils import timezone

from approvals.models.requests import ApprovalRequest
from supervaize.db.fields import ExactJSONField
from supervaize.protocol import limits
from supervaize.workspaces.models import Workspace
from supervaize.workspaces.written import WrittenCharField, WrittenTextField


class File(models.Model):
    """Something uploaded for reviewers to see. Its content never changes."""

    workspace = models.ForeignKey(Workspace, models.PROTECT, "files", db_index=False)
    file_id = models.CharField(max_length=40)
    name = WrittenCharField(max_length=limits.FILE_NAME_LENGTH)
    content_type = WrittenCharField(max_length=100)
    size = models.PositiveIntegerField()
    sha256 = models.CharField(max_length=64)
    content = models.BinaryField()
    # The agents whose keys may read and attach it.
    agent_slugs = ExactJSONField(default=list)
    # The last time that it was uploaded. One that no request names is pruned by this.
    uploaded_at = models.DateTimeField(default=timezone.now)
    requests = models.ManyToManyField(ApprovalRequest, related_name="files")

    class Meta:
        constraints = (
            models.UniqueConstraint(fields=("workspace", "file_id"), name="file_id_once"),
        )

    def __str__(self) -> str:
        return self.name


class Addressee(models.Model):
    """An index of whose inbox a pending request is in. It grants nothing: see `eligibility`."""

    request = models.ForeignKey(ApprovalRequest, models.CASCADE, related_name="addressees")
    key = models.CharField(max_length=limits.ID_LENGTH + 10)
    # The member of this key is left out, although another row names them.
    is_exception = models.BooleanField(default=False)

    class Meta:
        indexes = (models.Index(fields=["key", "request"], name="addressee_by_key"),)

    def __str__(self) -> str:
        return self.key


class Comment(models.Model):
    """A member's remark to the others. It decides nothing, and the agent never sees it."""

    request = models.ForeignKey(ApprovalRequest, models.CASCADE, related_name="comments")
    username = models.TextField()
    text = WrittenTextField()
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"comment by {self.username}"
