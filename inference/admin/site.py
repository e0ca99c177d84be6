"""The admin site. Its home page is the dashboard."""

from typing import Any

from django.conf import settings
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse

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

    def index(self, request: HttpRequest, extra_context: Any = None) -> TemplateResponse:
        from inference.admin.dashboard import dashboard_context  # It needs the apps to be loaded.

        may_see = request.user.has_perm("models_app.view_version")
        return super().index(request, dashboard_context(request) if may_see else None)

    def login(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return super().login(request, {"has_sign_on": bool(settings.SIGN_ON)})

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        apps = sorted(
            super().get_app_list(request, app_label), key=lambda app: app["app_label"] == "auth"
        )
        for app in apps:
            app["models"].sort(key=lambda model: ORDER.index(model["object_name"]))
        return apps

    def password_change(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:  # type: ignore[override]
        from inference.admin.base import actor
        from inference.operations.changes import record

        response = super().password_change(request, extra_context)
        if response.status_code == 302:
            record(actor(request), "change password", request.user.get_username())
        return response
