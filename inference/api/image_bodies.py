"""Takes the image files out of a request: the body itself, or a multipart form's files."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any

from django.conf import settings
from django.core.exceptions import SuspiciousOperation
from django.core.files.uploadhandler import FileUploadHandler
from django.http.multipartparser import MultiPartParser, MultiPartParserError

from inference.adapters.base import Target
from inference.adapters.images import MOST_IMAGES, Images
from inference.adapters.pixels import IMAGE_START
from inference.api.messages import ApiRequest
from inference.engine.option_kinds import Group, Whole
from inference.errors import BadRequest, TooLarge

MULTIPART = "multipart/form-data"
OPTIONS = Group(fields={"top": Whole("Give each image's best classes, and not the outputs.", 1)})


class InOrder(FileUploadHandler):
    """Django's own result groups the files by their field's name."""

    chunk_size = 2**20

    def __init__(self) -> None:
        super().__init__()
        self.files: list[list[bytes]] = []
        self.finished = 0

    def new_file(self, *args: Any, **kwargs: Any) -> None:
        if len(self.files) == MOST_IMAGES:
            raise TooLarge(f"a request may have at most {MOST_IMAGES} images")
        self.files.append([])

    def receive_data_chunk(self, raw_data: bytes, start: int) -> None:
        self.files[-1].append(raw_data)

    def file_complete(self, file_size: int) -> None:
        self.finished += 1


def has_images(body: bytes) -> bool:
    """By its first bytes, since curl calls any body a form, and some clients call any body JSON."""
    return body[:2] == b"--" or bool(IMAGE_START.match(body))


def read_images(request: ApiRequest, body: bytes) -> Callable[[Target], Images]:
    files, fields = _read_form(request, body) if body[:2] == b"--" else ([body], {})
    top = OPTIONS.clean(request.query() | fields, "the query or form").get("top")
    return partial(Images, files=files, top=top, pixel_limit=settings.IMAGE_PIXEL_LIMIT)


def _read_form(request: ApiRequest, body: bytes) -> tuple[list[bytes], dict[str, Any]]:
    handler = InOrder()
    headers = {"CONTENT_TYPE": request.META.get("CONTENT_TYPE", ""), "CONTENT_LENGTH": len(body)}
    try:
        fields, _ = MultiPartParser(headers, io.BytesIO(body), [handler], "utf-8").parse()
    except (MultiPartParserError, SuspiciousOperation) as error:
        raise BadRequest(f"the body cannot be read as {MULTIPART}: {error}") from None
    if not handler.files:
        raise BadRequest(
            "the form has no files; give each image a filename, as curl -F a=@FILE does"
        )
    if handler.finished < len(handler.files):
        raise BadRequest("the form ends in the middle of a file")
    return [b"".join(chunks) for chunks in handler.files], fields.dict()
