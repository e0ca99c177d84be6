"""Users and groups: the three ready-made groups, and a record of who changes either."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.apps import apps
from django.contrib import admin, messages
from django.contrib.admin.forms import AdminAuthenticationForm
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.forms import UserChangeForm
from django.contrib.auth.management import create_permissions
from django.contrib.auth.models import Group, Permission, User
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect

from inference.admin.base import actor
from inference.admin.editing.forms import GuardedForm
from inference.admin.editing.submissions import Submission
from inference.errors import Conflict
from inference.operations.changes import record
from inference.operations.people import (
    changing_people,
    has_local_administrator,
    is_from_provider,
    state_of,
)
from inference.operations.preconditions import Repeated

SEEN = "model|version|alias|session|preset|example|change"
# By the names of their permissions.
GROUPS = {
    "viewer": f"view_({SEEN})",
    "publisher": f"view_({SEEN})|(add|change|delete|run)_(model|version|alias|session|example)",
    "administrator": ".*",
}
LAST_ADMINISTRATOR = (
    "Nothing was changed, as that would leave no administrator who can log in with a password. "
    "Make another one first."
)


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


class LoginForm(AdminAuthenticationForm):
    def confirm_login_allowed(self, user: Any) -> None:
        """A password would let someone in whom the provider has since turned away."""
        if is_from_provider(user):
            raise forms.ValidationError("This account logs in through single sign-on.")
        super().confirm_login_allowed(user)


def all_or_nothing(
    view: Callable[..., HttpResponse], request: HttpRequest, *arguments: Any, **options: Any
) -> HttpResponse:
    """Undoes the view's work if that ends in a Conflict."""
    if request.method != "POST":
        return view(request, *arguments, **options)
    try:
        with changing_people():
            return Submission(request.POST).once(lambda: view(request, *arguments, **options))
    except Repeated as repeat:
        messages.info(request, f"{repeat.message}.")
        return HttpResponseRedirect("../change/")
    except Conflict as error:
        messages.error(request, error.message)
        return HttpResponseRedirect("../change/")


def _keep_an_administrator(changed: Any) -> None:
    """Looks at the result, as there are many ways to take the last one away."""
    if changed.had_administrator and not has_local_administrator():
        raise Conflict(LAST_ADMINISTRATOR)


class PeopleForm(GuardedForm):
    """Django saves it, under the lock that `all_or_nothing` has taken."""

    state = staticmethod(state_of)

    def _post_clean(self) -> None:
        if self.instance.pk and self.submission.differences(self.current_state()):
            self.show_conflict()
        else:
            super()._post_clean()  # type: ignore[misc]


class UserForm(PeopleForm, UserChangeForm):  # type: ignore[type-arg]
    pass


class Recorded(admin.ModelAdmin):  # type: ignore[type-arg]
    actions = None
    change_form_template = "admin/ortsite/form.html"

    def change_view(self, request: HttpRequest, *arguments: Any, **options: Any) -> HttpResponse:
        return all_or_nothing(super().change_view, request, *arguments, **options)

    def delete_view(self, request: HttpRequest, *arguments: Any, **options: Any) -> HttpResponse:
        return all_or_nothing(super().delete_view, request, *arguments, **options)

    def get_object(
        self, request: HttpRequest, object_id: str, from_field: str | None = None
    ) -> Any:
        subject = super().get_object(request, object_id, from_field)
        if subject:
            subject.before = state_of(subject)
            subject.had_administrator = has_local_administrator()
        return subject

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        super().delete_model(request, obj)
        _keep_an_administrator(obj)

    def log_addition(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        record(actor(request), f"add {self.opts.model_name}", obj, None, state_of(obj))

    def log_change(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        _keep_an_administrator(obj)  # This is the first hook after everything has been saved.
        what = "password" if request.path.endswith("/password/") else self.opts.model_name
        if what == "password" or obj.before != state_of(obj):
            record(actor(request), f"change {what}", obj, obj.before, state_of(obj))

    def log_deletions(self, request: HttpRequest, queryset: Any) -> Any:
        for subject in queryset:
            record(actor(request), f"delete {self.opts.model_name}", subject, state_of(subject))


admin.site.login_form = LoginForm
admin.site.unregister([User, Group])


@admin.register(User)
class UserAdmin(Recorded, auth_admin.UserAdmin):  # type: ignore[type-arg]
    form = UserForm
    readonly_fields = ["last_login", "date_joined"]
    add_fieldsets = [(None, {"fields": ["username", "password1", "password2", "groups"]})]
    list_display = ["username", "group_list", "login", "is_superuser", "is_active", "last_login"]
    list_select_related = ["identity"]
    filter_horizontal = ["user_permissions"]

    def get_fieldsets(self, request: HttpRequest, obj: User | None = None) -> Any:
        if not obj or not is_from_provider(obj):
            return super().get_fieldsets(request, obj)
        fields = ["username", "is_active", *self.get_readonly_fields(request, obj)]
        description = "The provider decides this person's groups, at each login."
        return [(None, {"fields": fields, "description": description})]

    def get_readonly_fields(self, request: HttpRequest, obj: User | None = None) -> Any:
        if obj and is_from_provider(obj):
            return ["known_as", "email", "group_list", "last_login"]
        return super().get_readonly_fields(request, obj)

    def user_change_password(
        self, request: HttpRequest, *arguments: Any, **options: Any
    ) -> HttpResponse:
        view = super().user_change_password
        return all_or_nothing(view, request, *arguments, **options)

    def formfield_for_manytomany(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name == "groups":
            kwargs["widget"] = forms.CheckboxSelectMultiple
        return super().formfield_for_manytomany(db_field, request, **kwargs)

    def save_model(self, request: HttpRequest, obj: User, form: Any, change: bool) -> None:
        obj.is_staff = obj.is_staff or not change  # The admin is all that a user is for.
        super().save_model(request, obj, form, change)

    @admin.display(description="Logs in with")
    def login(self, user: User) -> str:
        return "single sign-on" if is_from_provider(user) else "a password"

    @admin.display(description="Subject and issuer")
    def known_as(self, user: User) -> str:
        return str(user.identity)

    @admin.display(description="Groups")
    def group_list(self, user: User) -> str:
        return ", ".join(group.name for group in user.groups.all())


@admin.register(Group)
class GroupAdmin(Recorded, auth_admin.GroupAdmin):
    form = PeopleForm
