"""The pages. The API's routes are in `inference.api.urls`."""

from django.conf import settings
from django.contrib import admin
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest, JsonResponse
from django.shortcuts import redirect
from django.urls import include, path
from django.views.decorators.http import require_safe
from django.views.decorators.vary import vary_on_headers

from inference.api.openapi.views import SchemaView, SwaggerView

DOCS_PATHS = dict.fromkeys(("api/docs/", f"{settings.SWAGGER_URL_PATH}/"))
PAGE_PREFIXES = ("/admin/", "/static/", "/api/schema/", *(f"/{each}" for each in DOCS_PATHS))


@require_safe
@vary_on_headers("Accept")
def root(request: HttpRequest) -> HttpResponse:
    """Sends a browser to the admin. For any other client, it is KServe v1's liveness route."""
    if request.get_preferred_type(["application/json", "text/html"]) == "text/html":
        return redirect("admin:index")
    return JsonResponse({"status": "alive"})


urlpatterns = [
    path("", root),
    path("admin/oidc/", include("inference.admin.sign_on.views")),
    path("admin/", admin.site.urls),
    path("api/schema/", SchemaView.as_view(), name="schema"),
    *(path(each, SwaggerView.as_view()) for each in DOCS_PATHS),
]


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    text = str(exception).replace("ALLOWED_HOSTS", "--allowed-hosts")
    return HttpResponseBadRequest(text, content_type="text/plain; charset=utf-8")


handler400 = bad_request
