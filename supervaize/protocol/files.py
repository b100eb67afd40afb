"""Files that an agent uploads for reviewers."""

from supervaize.protocol.base import Document

FILE_ID_PATTERN = r"file_[0-9a-f]{32}"


class FileRecord(Document):
    file_id: str
    name: str
    content_type: str
    size: int
    sha256: str
