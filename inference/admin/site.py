"""The admin site. Its home page is the dashboard."""

from collections.abc import Callable
from typing import Any

from django.apps import apps
from django.conf import settings
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.middleware.csrf import get_token
from django.template.response import TemplateResponse
from django.urls import path
from django.views.decorators.cache import never_cache

from inference.admin.base import actor
from inference.admin.editing.submissions import requiring_hidden_field
from inference.operations.changes import record

ORDER = [
    "Model",
    "Version",
    "Alias",
    "Session",
    "Preset",
    "Example",
    "ApiKey",
    "Change",
    "User",
    "Group",
]


class Site(admin.AdminSite):
    site_header = site_title = "ortsite"
    index_title = "Overview"
    site_url = None

    def admin_view(self, view: Callable[..., HttpResponse], cacheable: bool = False) -> Any:  # type: ignore[override]
        return super().admin_view(requiring_hidden_field(view), cacheable)

    def index(self, request: HttpRequest, extra_context: Any = None) -> TemplateResponse:
        # The dashboard's imports register pages with this site, which must exist by then.
        from inference.admin.dashboard import dashboard_context

        may_see = request.user.has_perm("models_app.view_version")
        return super().index(request, dashboard_context(request) if may_see else None)

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return super().login(request, {"has_sign_on": bool(settings.SIGN_ON)})

    def token(self, request: HttpRequest) -> HttpResponse:
        """Tells `login.js` whether the login still holds, and if so its CSRF token."""
        if not self.has_permission(request):
            return HttpResponse(status=401)
        return HttpResponse(get_token(request), content_type="text/plain")

    def get_urls(self) -> list[Any]:
        return [path("token/", never_cache(self.token), name="token"), *super().get_urls()]

    def app_index(
        self, request: HttpRequest, app_label: str, extra_context: Any = None
    ) -> TemplateResponse:
        title = apps.get_app_config(app_label).verbose_name
        return super().app_index(request, app_label, {"title": title})

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        found = sorted(
            super().get_app_list(request, app_label), key=lambda app: app["app_label"] == "auth"
        )
        for app in found:
            app["models"].sort(key=lambda model: ORDER.index(model["object_name"]))
        return found

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:  # type: ignore[override]
        response = super().password_change(request, extra_context)
        if response.status_code == 302:
            record(actor(request), "change password", request.user.get_username())
        return response
