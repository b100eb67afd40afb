"""Uploading files for a request to attach."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from supervaize.protocol import limits
from supervaize.protocol.errors import Invalid, TooLarge
from supervaize.protocol.files import FILE_ID_PATTERN, FileRecord
from supervaize.sdk.client.link import Link


async def upload(link: Link, path: str | os.PathLike[str], name: str | None = None) -> FileRecord:
    with Path(path).open("rb") as file:
        content = file.read(limits.BODY_BYTES + 1)
    if len(content) > limits.BODY_BYTES:
        raise TooLarge(f"{Path(path).name} is over {limits.BODY_BYTES // 2**20} MiB.")
    query, headers = {"name": name or Path(path).name}, {"Content-Type": "application/octet-stream"}
    return FileRecord.model_validate(
        await link.call("POST", "/v1/files", content, query=query, headers=headers)
    )


async def with_uploads(link: Link, keys: dict[str, Any]) -> dict[str, Any]:
    """A request's keys, with each path or record among its attachments as a file's id."""
    attachments = keys.get("attachments")
    if attachments is None:
        return keys
    if isinstance(attachments, str | FileRecord) or not isinstance(attachments, Iterable):
        raise Invalid.at("attachments", "Give a list of paths, uploaded files or their ids.")
    return {**keys, "attachments": [await _id_of(link, item) for item in attachments]}


async def _id_of(link: Link, item: Any) -> str:
    if isinstance(item, str) and re.fullmatch(FILE_ID_PATTERN, item):
        return item
    return (item if isinstance(item, FileRecord) else await upload(link, item)).file_id
