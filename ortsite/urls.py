"""The pages. The API's routes are in `inference.api.urls`."""

from django.conf import settings
from django.contrib import admin
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest
from django.urls import path
from django.views.generic import RedirectView

from inference.api.openapi.views import SchemaView, SwaggerView

DOCS_PATHS = dict.fromkeys(("api/docs/", f"{settings.SWAGGER_URL_PATH}/"))
PAGE_PREFIXES = ("/admin/", "/static/", "/api/schema/", *(f"/{each}" for each in DOCS_PATHS))

urlpatterns = [
    path("", RedirectView.as_view(pattern_name="admin:index")),
    path("admin/", admin.site.urls),
    path("api/schema/", SchemaView.as_view(), name="schema"),
    *(path(each, SwaggerView.as_view()) for each in DOCS_PATHS),
]


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    text = str(exception).replace("ALLOWED_HOSTS", "--allowed-hosts")
    return HttpResponseBadRequest(text, content_type="text/plain; charset=utf-8")


handler400 = bad_request
