"""Guards for the admin's pages."""

from collections.abc import Callable

from django.conf import settings
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseForbidden
from django.urls import reverse

from inference.wording import size_text

Handler = Callable[[HttpRequest], HttpResponse]

FORM_LIMIT = 2 * 2**20
PLAIN = "text/plain; charset=utf-8"


def limit_bodies(get_response: Handler) -> Handler:
    """Django would spool any multipart body to disk before its CSRF check, whoever sent it."""

    def middleware(request: HttpRequest) -> HttpResponse:
        limit, flag = FORM_LIMIT, ""
        if request.method == "POST" and request.path == reverse("admin:models_app_version_add"):
            if not request.user.is_staff:
                return redirect_to_login(request.path, reverse("admin:login"))
            if not request.user.has_perm("models_app.add_version"):  # type: ignore[attr-defined]
                return HttpResponseForbidden("You may not add versions.", content_type=PLAIN)
            limit, flag = settings.MODEL_UPLOAD_LIMIT, " (--model-upload-limit)"
        length = request.META.get("CONTENT_LENGTH", "")
        if length.isdecimal() and int(length) > limit + bool(flag) * FORM_LIMIT:
            message = f"The request is over the limit of {size_text(limit)}{flag}."
            return HttpResponse(message, content_type=PLAIN, status=413)
        return get_response(request)

    return middleware


def secure_cookies(get_response: Handler) -> Handler:
    """Django has only an always-or-never setting, and one server may have HTTP and HTTPS."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if request.is_secure():
            for cookie in response.cookies.values():
                cookie["secure"] = True
        return response

    return middleware
