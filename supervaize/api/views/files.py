"""Routes for files."""

from typing import Any

from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from pydantic import Field
from rest_framework.views import APIView

from approvals import files
from supervaize.api.operation import created, operation
from supervaize.protocol.base import Message
from supervaize.protocol.errors import Invalid
from supervaize.protocol.files import FileRecord
from supervaize.workspaces.access import Actor


class Upload(Message):
    name: str = Field(min_length=1, description="The file's name, such as invoice.pdf.")


class Files(APIView):
    # Not keyed: the same name and content always give the same file.
    @extend_schema(request={files.BINARY: OpenApiTypes.BINARY})
    @operation("upload_file", query=Upload, returns=FileRecord, statuses=(200, 201), keyed=False)
    def post(self, actor: Actor, query: Upload) -> Any:
        """Store the body as a file, of up to 8 MiB, which a request can then attach."""
        http = self.request._request
        stated_type = (http.content_type or "").lower()
        if stated_type.startswith("multipart/"):
            cause = (
                "Send the file's bytes as the body, not as a form. With curl, use --data-binary."
            )
            raise Invalid(cause, code="wrong_content_type")
        file, is_new = files.upload(actor, query.name, http.body, stated_type)
        return created(files.file_record(file), is_new)


class OneFile(APIView):
    @operation("get_file", returns=OpenApiTypes.BINARY, media_type="*/*")
    def get(self, actor: Actor, file_id: str) -> Any:
        """The file's bytes, for a member or for the agent that uploaded it."""
        (file,) = files.find_files(actor, [file_id])
        return files.as_response(file, inline=False)
