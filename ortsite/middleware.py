"""Middleware for the admin's pages."""

from collections.abc import Callable

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin

from inference.api.http.addresses import client_address
from inference.serving.failures import is_disk_full

Handler = Callable[[HttpRequest], HttpResponse]


def secure_cookies(get_response: Handler) -> Handler:
    """Django has only an always-or-never setting, and one server may have HTTP and HTTPS."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if request.is_secure():
            for cookie in response.cookies.values():
                cookie["secure"] = True
        return response

    return middleware


class DatabaseOutage(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        if is_disk_full(exception):
            text = "The disk is full, so nothing has been changed. Models are still being served."
        elif isinstance(exception, OperationalError | InterfaceError):
            text = "The database does not answer. Models are still being served."
        else:
            return None
        return HttpResponse(
            text, content_type="text/plain", status=503, headers={"Retry-After": "5"}
        )


def address_of(request: HttpRequest) -> str:
    return client_address(request.META)
