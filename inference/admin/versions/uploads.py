"""Streams the upload form's files straight to a spool folder, and keeps other bodies small."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any
from urllib.parse import unquote

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.files.uploadhandler import FileUploadHandler
from django.http import HttpRequest, HttpResponse
from django.urls import reverse

from inference.admin.versions.optimising import PERMISSIONS
from inference.api.http.messages import BINARY
from inference.errors import ServerError
from inference.operations.ingest.staging import BLOCK, Content, Stage, staging
from inference.wording import size_text

FORM_LIMIT = 2 * 2**20


class StagingHandler(FileUploadHandler):
    chunk_size = BLOCK

    def __init__(self, stage: Stage, has_paths: bool) -> None:
        """Django cuts a file's path off, so the page's script sends it percent-encoded."""
        super().__init__()
        self._has_paths = has_paths
        self._stage = stage
        self._open = ExitStack()
        self._error: ServerError | None = None

    def _attempt(self, step: Callable[[], object]) -> None:
        """After an error the rest is read and dropped, so that the form can show the error."""
        try:
            if not self._error:
                step()
        except ServerError as error:
            self._error = error

    def new_file(self, field_name: str, file_name: str, *args: Any, **kwargs: Any) -> None:
        def begin() -> None:
            name = unquote(file_name) if self._has_paths else file_name
            self._write = self._open.enter_context(self._stage.writing(name))

        super().new_file(field_name, file_name, *args, **kwargs)
        self._attempt(begin)

    def receive_data_chunk(self, raw_data: bytes, start: int) -> None:
        self._attempt(lambda: self._write(raw_data))

    def file_complete(self, file_size: int) -> SimpleUploadedFile:
        self._attempt(self._open.close)
        return SimpleUploadedFile(self.file_name or "", b"")

    def content(self) -> Content:
        if self._error:
            raise self._error
        return self._stage.finish()


def guard_bodies(
    get_response: Callable[[HttpRequest], HttpResponse],
) -> Callable[[HttpRequest], HttpResponse]:
    """Django would spool any multipart body to disk before its CSRF check, whoever sent it."""

    def middleware(request: HttpRequest) -> HttpResponse:
        length = request.META.get("CONTENT_LENGTH", "")
        size = int(length) if length.isdecimal() else 0
        if request.method != "POST" or request.path != reverse("admin:models_app_version_add"):
            # Django leaves a body of the playground's type for the view to read.
            is_tensors = request.content_type == BINARY and request.user.is_staff
            most = settings.REQUEST_PAYLOAD_LIMIT if is_tensors else _form_limit(request)
            if size > most:
                return _refusal(413, f"The request is over the limit of {size_text(most)}.")
            return get_response(request)
        if not request.user.is_staff:
            return redirect_to_login(request.path, reverse("admin:login"))
        if not request.user.has_perm("models_app.add_version"):
            return _refusal(403, "You may not add versions.")
        if size > settings.MODEL_UPLOAD_LIMIT + FORM_LIMIT:
            limit = size_text(settings.MODEL_UPLOAD_LIMIT)
            return _refusal(413, f"The model is over the limit of {limit} (--model-upload-limit).")
        is_scripted = "X-Requested-With" in request.headers
        with staging() as stage:
            request.upload_handlers = [StagingHandler(stage, is_scripted)]
            response = get_response(request)
        if response.status_code == 302 and is_scripted:
            # The page's script would follow a redirect itself, and so use up the messages.
            response.status_code, response["X-Location"] = 200, response["Location"]
        return response

    return middleware


def _form_limit(request: HttpRequest) -> int:
    """Only the form that starts an optimisation has files, besides the upload form."""
    has_files = request.path.endswith("/optimise/") and request.user.has_perms(PERMISSIONS)
    return int(FORM_LIMIT + (settings.REQUEST_PAYLOAD_LIMIT if has_files else 0))


def _refusal(status: int, message: str) -> HttpResponse:
    return HttpResponse(message, content_type="text/plain; charset=utf-8", status=status)
