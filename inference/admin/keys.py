"""API keys. A key is shown once, and is revoked and not deleted, so that its name stays known."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import reverse
from django.utils import timezone

from inference.admin.base import OperationAdmin, OperationForm
from inference.catalogue.callers import Caller
from inference.operations.keys import create_key, revoke_key
from models_app.models import ApiKey


class KeyForm(OperationForm):
    models = forms.CharField(
        label="Allowed models",
        required=False,
        help_text="Names, with spaces or commas between. Empty means all.",
    )

    def perform(self, caller: Caller) -> ApiKey:
        given = self.cleaned_data
        names = given["models"].replace(",", " ").split()
        key, secret = create_key(caller, given["name"], given["scope"], names, given["expires_at"])
        key.secret = secret  # type: ignore[attr-defined]  # for the one page that shows it
        return key


@admin.register(ApiKey)
class KeyAdmin(OperationAdmin):
    form = KeyForm
    list_display = [
        "name",
        "prefix",
        "scope",
        "models_allowed",
        "state",
        "last_used_at",
        "expires_at",
    ]
    list_filter = ["scope"]
    search_fields = ["name", "prefix"]
    delete_confirmation_template = "admin/ortsite/revoke_key.html"
    change_form_template = "admin/ortsite/key.html"

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return self.list_display if obj else ["name", "scope", "models", "expires_at"]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return self.list_display if obj else []

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def response_add(
        self, request: HttpRequest, obj: Any, post_url_continue: Any = None
    ) -> HttpResponse:
        """The key is not shown as a message, which Django would put in a cookie."""
        context = {
            **self.admin_site.each_context(request),
            "title": f"The key {obj.name}",
            "key": obj,
        }
        return TemplateResponse(request, "admin/ortsite/new_key.html", context)

    def perform_delete(self, caller: Caller, record: ApiKey) -> None:
        revoke_key(caller, record)

    def response_delete(self, request: HttpRequest, obj_display: str, obj_id: int) -> HttpResponse:
        self.message_user(request, f"The key {obj_display} is revoked.")
        return HttpResponseRedirect(reverse("admin:models_app_apikey_changelist"))

    @admin.display(description="Allowed models")
    def models_allowed(self, key: ApiKey) -> str:
        return ", ".join(key.allowed_models) or "all"

    def state(self, key: ApiKey) -> str:
        if key.revoked_at:
            return "revoked"
        return "expired" if key.expires_at and key.expires_at <= timezone.now() else "active"
