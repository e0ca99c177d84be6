"""Users and groups: the three ready-made groups, and a record of who changes either."""

from typing import Any

from django import forms
from django.apps import apps
from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.management import create_permissions
from django.contrib.auth.models import Group, Permission, User
from django.http import HttpRequest

from inference.admin.base import actor
from inference.operations.changes import record

SEEN = "model|version|alias|session|preset|example|change"
# By the names of their permissions.
GROUPS = {
    "viewer": f"view_({SEEN})",
    "publisher": f"view_({SEEN})|(add|change|delete|run)_(model|version|alias|session|example)",
    "administrator": ".*",
}


def create_groups(**arguments: Any) -> None:
    """A group that exists is left as its administrators have made it."""
    labels = ("auth", "models_app")
    for label in labels:
        create_permissions(apps.get_app_config(label), verbosity=0)
    for name, pattern in GROUPS.items():
        group, is_new = Group.objects.get_or_create(name=name)
        if is_new:
            ours = Permission.objects.filter(content_type__app_label__in=labels)
            group.permissions.set(ours.filter(codename__regex=f"^({pattern})$"))


def _state(subject: User | Group) -> dict[str, Any]:
    if isinstance(subject, Group):
        return {
            "name": subject.name,
            "permissions": sorted(subject.permissions.values_list("codename", flat=True)),
        }
    fields = (
        "username",
        "first_name",
        "last_name",
        "email",
        "is_active",
        "is_staff",
        "is_superuser",
    )
    return {
        **{field: getattr(subject, field) for field in fields},
        "groups": sorted(subject.groups.values_list("name", flat=True)),
        "permissions": sorted(subject.user_permissions.values_list("codename", flat=True)),
    }


class Recorded(admin.ModelAdmin):  # type: ignore[type-arg]
    actions = None

    def get_object(
        self, request: HttpRequest, object_id: str, from_field: str | None = None
    ) -> Any:
        subject = super().get_object(request, object_id, from_field)
        if subject:
            subject.before = _state(subject)
        return subject

    def log_addition(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        record(actor(request), f"add {self.opts.model_name}", obj, None, _state(obj))

    def log_change(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        what = "password" if request.path.endswith("/password/") else self.opts.model_name
        record(actor(request), f"change {what}", obj, obj.before, _state(obj))

    def log_deletions(self, request: HttpRequest, queryset: Any) -> Any:
        for subject in queryset:
            record(actor(request), f"delete {self.opts.model_name}", subject, _state(subject))


admin.site.unregister([User, Group])


@admin.register(User)
class UserAdmin(Recorded, auth_admin.UserAdmin):  # type: ignore[type-arg]
    add_fieldsets = [(None, {"fields": ["username", "password1", "password2", "groups"]})]
    list_display = ["username", "group_list", "is_superuser", "is_active", "last_login"]

    filter_horizontal = ["user_permissions"]

    def formfield_for_manytomany(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name == "groups":
            kwargs["widget"] = forms.CheckboxSelectMultiple
        return super().formfield_for_manytomany(db_field, request, **kwargs)

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        obj.is_staff = obj.is_staff or not change  # The admin is all that a user is for.
        super().save_model(request, obj, form, change)

    @admin.display(description="Groups")
    def group_list(self, user: User) -> str:
        return ", ".join(group.name for group in user.groups.all())


@admin.register(Group)
class GroupAdmin(Recorded, auth_admin.GroupAdmin):
    pass
