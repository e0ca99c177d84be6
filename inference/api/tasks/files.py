"""Takes a task's files out of a request: the body itself, or the files of a multipart form."""

import io
from typing import Any

from django.core.exceptions import SuspiciousOperation
from django.core.files.uploadhandler import FileUploadHandler
from django.http.multipartparser import MultiPartParser, MultiPartParserError
from django.utils.http import parse_header_parameters

from inference.api.http.messages import ApiRequest
from inference.codecs.exchange import Exchange, Target
from inference.errors import BadRequest, TooLarge
from inference.schema.option_kinds import Group
from inference.system import memory
from inference.tasks.table import TASKS

MULTIPART = "multipart/form-data"
# The sessions route gives a model's own outputs, so the most general task comes first here.
FILE_INPUTS = {task: task.file_input for task in reversed([*TASKS.values()]) if task.file_input}
EVERY_OPTION = Group(
    fields={
        name: kind for each in FILE_INPUTS.values() for name, kind in each.options.fields.items()
    }
)


class InOrder(FileUploadHandler):
    """Keeps the files in the order sent. Django's own result groups them by their field's name."""

    chunk_size = 2**20

    def __init__(self, most: int, noun: str) -> None:
        super().__init__()
        self._most, self._noun = most, noun
        self.files: list[tuple[str, list[bytes]]] = []

    def new_file(self, field_name: str, file_name: str, *args: Any, **kwargs: Any) -> None:
        if len(self.files) == self._most:
            raise TooLarge(f"a request may have at most {self._most} {self._noun}")
        self.files.append((file_name, []))

    def receive_data_chunk(self, raw_data: bytes, start: int) -> None:
        self.files[-1][1].append(raw_data)

    def file_complete(self, file_size: int) -> None:
        pass


def has_files(body: bytes) -> bool:
    """Goes by the first bytes, since curl calls any body a form, and some clients any body JSON."""
    return body[:2] == b"--" or any(each.start.match(body) for each in FILE_INPUTS.values())


def refuse_options(request: ApiRequest) -> None:
    """Raises BadRequest if a request whose body is JSON has an option that is for files."""
    for task, file_input in FILE_INPUTS.items():
        for name in request.query().keys() & file_input.options.fields:
            raise BadRequest(f"`{name}` is for {task.noun}, and this body is JSON")


def decode_files(request: ApiRequest, body: bytes, target: Target) -> Exchange:
    """If the version takes no files, the first task that could is asked, and says why not."""
    supported = (task for task in FILE_INPUTS if not task.why_unsupported(target.task_settings))
    task = next(supported, next(iter(FILE_INPUTS)))
    files, given = [body], request.query()
    if body[:2] == b"--":
        with memory.working(2 * len(body)):
            most, known = FILE_INPUTS[task].most, FILE_INPUTS[task].options
            files = [file for _, file in read_form(request, body, most, task.noun, known, given)]
    options = FILE_INPUTS[task].options.clean(given, "the query or form")
    return task.decode_files(target, files, options)


def read_form(
    request: ApiRequest, body: bytes, most: int, noun: str, allowed: Group, options: dict[str, str]
) -> list[tuple[str, bytes]]:
    """Returns the form's files with their names, and adds its other fields to `options`."""
    handler, content_type = InOrder(most, noun), request.META.get("CONTENT_TYPE", "")
    headers = {"CONTENT_TYPE": content_type, "CONTENT_LENGTH": len(body)}
    try:
        fields, _ = MultiPartParser(headers, io.BytesIO(body), [handler], "utf-8").parse()
    except (MultiPartParserError, SuspiciousOperation) as error:
        raise BadRequest(f"the body cannot be read as {MULTIPART}: {error}") from None
    boundary = parse_header_parameters(content_type)[1]["boundary"].encode()
    if b"--%s--" % boundary not in body:
        raise BadRequest("the form is cut short: it has no closing boundary")
    known = allowed.fields
    given = [(name, value) for name in known for value in fields.getlist(name)]
    # Django passes over a part that it cannot name, which would give its row to the next file.
    if not handler.files or len(handler.files) + len(given) != body.count(b"--" + boundary) - 1:
        names = ", ".join(f"`{name}`" for name in known)
        raise BadRequest(
            f"the form has no files, or a part that is neither {names} nor a file. Give each file "
            "a name and a filename, as curl -F a=@photo.jpg does"
        )
    for name, value in given:
        if options.setdefault(name, value) != value:
            raise BadRequest(f"`{name}` is given more than once, with different values")
    return [(name, b"".join(chunks)) for name, chunks in handler.files]
