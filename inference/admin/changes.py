"""The record of changes. It shows a user nothing that other pages would keep from them."""

from typing import Any

from django.contrib import admin
from django.db.models import Case, F, QuerySet, TextField, Value, When
from django.http import HttpRequest

from inference.operations.searching import ABOUT_MODELS, ending_in
from models_app.models import Change

SEES_KEYS = "models_app.view_apikey"
# The last word of an action says what it is about. One that is not listed here is not shown.
NEEDED = {
    **dict.fromkeys(ABOUT_MODELS, "models_app.view_version"),
    "alias": "models_app.view_alias",
    "example": "models_app.view_example",
    "preset": "models_app.view_preset",
    "key": SEES_KEYS,
    "user": "auth.view_user",
    "password": "auth.view_user",
    "group": "auth.view_group",
}


def changes_for(request: HttpRequest) -> QuerySet[Any]:
    """Each has `by`, which is its actor as this user may see it."""
    user = request.user
    key = When(actor__startswith="key ", then=Value("an API key"))
    masked = Case(key, default="actor", output_field=TextField())
    changes = Change.objects.annotate(by=F("actor") if user.has_perm(SEES_KEYS) else masked)
    if user.has_perms(set(NEEDED.values())):
        return changes
    nouns = [noun for noun, permission in NEEDED.items() if user.has_perm(permission)]
    return changes.filter(ending_in(nouns)) if nouns else changes.none()


@admin.register(Change)
class ChangeAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    list_display = ["at", "by", "action", "target"]
    list_filter = ["action"]
    search_fields = ["by", "target"]
    fields = ["at", "by", "action", "target", "before", "after"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Change]:
        return changes_for(request)

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        """A filter on the actor would spell out a key's name."""
        return lookup in ("action", "action__exact")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    @admin.display(ordering="by")
    def by(self, change: Any) -> str:
        return str(change.by)
