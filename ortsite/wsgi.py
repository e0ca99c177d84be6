"""The WSGI application. It runs on any WSGI server."""

import os
import time
from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

from django.core.wsgi import get_wsgi_application

os.environ["DJANGO_SETTINGS_MODULE"] = "ortsite.settings"
_site = get_wsgi_application()

from inference.api import handler  # noqa: E402 (Django must be set up first)
from inference.monitoring import access_log  # noqa: E402
from ortsite.urls import PAGE_PREFIXES  # noqa: E402


def is_page(path: str) -> bool:
    """Says whether a path is for a browser, and so goes through Django's whole stack."""
    return path == "/" or (path + "/").startswith(PAGE_PREFIXES)


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    if not is_page(environ["PATH_INFO"]):
        return handler.handle(environ, start_response)
    started, own_id = time.perf_counter(), access_log.request_id(environ.get("HTTP_X_REQUEST_ID"))

    def start_and_log(status: str, headers: list[tuple[str, str]], exc_info: Any = None) -> Any:
        if access_log.IS_ON:
            size = int(dict(headers).get("Content-Length", 0))
            details = {"caller": "-", "request": own_id, "version": "-"}
            handler.log_http(environ, int(status[:3]), size, started, details)
        return start_response(status, [*headers, ("X-Request-Id", own_id)])

    return _site(environ, start_and_log)
