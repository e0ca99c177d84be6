"""Takes the image files out of a request: the body itself, or a multipart form's files."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any

from django.conf import settings
from django.core.exceptions import SuspiciousOperation
from django.core.files.uploadhandler import FileUploadHandler
from django.http.multipartparser import MultiPartParser, MultiPartParserError
from django.utils.http import parse_header_parameters

from inference.api.http.messages import ApiRequest
from inference.errors import BadRequest, TooLarge
from inference.schema.option_kinds import Group, Whole
from inference.tasks.image.exchange import MOST_IMAGES, Images
from inference.tasks.image.pixels import IMAGE_START
from inference.tasks.outputs import Target

MULTIPART = "multipart/form-data"
OPTIONS = Group(fields={"top": Whole("Give each image's best classes, and not the outputs.", 1)})


class InOrder(FileUploadHandler):
    """Django's own result groups the files by their field's name."""

    chunk_size = 2**20

    def __init__(self) -> None:
        super().__init__()
        self.files: list[list[bytes]] = []

    def new_file(self, *args: Any, **kwargs: Any) -> None:
        if len(self.files) == MOST_IMAGES:
            raise TooLarge(f"a request may have at most {MOST_IMAGES} images")
        self.files.append([])

    def receive_data_chunk(self, raw_data: bytes, start: int) -> None:
        self.files[-1].append(raw_data)

    def file_complete(self, file_size: int) -> None:
        pass


def has_images(body: bytes) -> bool:
    """By its first bytes, since curl calls any body a form, and some clients call any body JSON."""
    return body[:2] == b"--" or bool(IMAGE_START.match(body))


def read_images(request: ApiRequest, body: bytes) -> Callable[[Target], Images]:
    files, fields = _read_form(request, body) if body[:2] == b"--" else ([body], {})
    top = OPTIONS.clean(request.query() | fields, "the query or form").get("top")
    return partial(Images, files=files, top=top, pixel_limit=settings.IMAGE_PIXEL_LIMIT)


def _read_form(request: ApiRequest, body: bytes) -> tuple[list[bytes], dict[str, Any]]:
    handler, content_type = InOrder(), request.META.get("CONTENT_TYPE", "")
    headers = {"CONTENT_TYPE": content_type, "CONTENT_LENGTH": len(body)}
    try:
        fields, _ = MultiPartParser(headers, io.BytesIO(body), [handler], "utf-8").parse()
    except (MultiPartParserError, SuspiciousOperation) as error:
        raise BadRequest(f"the body cannot be read as {MULTIPART}: {error}") from None
    # Django passes over a part that it cannot name, which would give its row to the next image.
    boundary = parse_header_parameters(content_type)[1]["boundary"].encode()
    if b"--%s--" % boundary not in body:
        raise BadRequest("the form is cut short: it has no closing boundary")
    read = len(handler.files) + sum(len(values) for name, values in fields.lists() if name == "top")
    if not handler.files or read != body.count(b"--" + boundary) - 1:
        raise BadRequest(
            "the form has no files, or a part that is neither `top` nor a file. Give each image a "
            "name and a filename, as curl -F a=@photo.jpg does"
        )
    if len({*fields.getlist("top"), request.query().get("top")} - {None}) > 1:
        raise BadRequest("`top` is given more than once, with different values")
    return [b"".join(chunks) for chunks in handler.files], fields.dict()
