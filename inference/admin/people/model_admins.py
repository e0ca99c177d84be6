"""The pages for users and groups."""

from typing import Any

from django.contrib import admin
from django.contrib.auth import admin as auth_admin
from django.contrib.auth.models import Group, User
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern
from django.utils.decorators import method_decorator
from django.views.decorators.debug import sensitive_post_parameters

from inference.admin.base import named, page_of, render_page
from inference.admin.editing.pages import OperationAdmin
from inference.admin.editing.removals import Removal
from inference.admin.people.forms import LoginForm, NewUserForm, PasswordForm, PeopleForm, UserForm
from inference.admin.people.roles import GROUPS
from inference.operations.people import (
    LAST_ADMINISTRATOR,
    delete_person,
    is_from_provider,
    is_last_way_in,
)

admin.site.login_form = LoginForm
admin.site.unregister([User, Group])


def _removal(subject: User | Group, consequences: list[str]) -> Removal:
    return Removal(
        lambda caller: delete_person(caller, subject),
        consequences,
        f"The {subject._meta.verbose_name} {subject} is deleted.",
        [LAST_ADMINISTRATOR] if is_last_way_in(subject) else [],
    )


@admin.register(User)
class UserAdmin(OperationAdmin, auth_admin.UserAdmin):  # type: ignore[type-arg]
    form = UserForm
    add_form = NewUserForm
    add_form_template = OperationAdmin.change_form_template
    readonly_fields = ["last_login", "date_joined"]
    add_fieldsets = [(None, {"fields": ["username", "password1", "password2", "groups"]})]
    list_display = ["username", "group_list", "login", "is_superuser", "is_active", "last_login"]
    list_select_related = ["identity"]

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

    def get_urls(self) -> list[URLPattern]:
        """Leaves out Django's page for passwords, which saves them itself."""
        inherited = super().get_urls()
        kept = [each for each in inherited if each.name != "auth_user_password_change"]
        return [self.own_page("password", self.password), *kept]

    @method_decorator(sensitive_post_parameters())
    def password(self, request: HttpRequest, pk: int) -> HttpResponse:
        user = self.record_for(request, pk, "change_user")
        form = PasswordForm.for_page(request, user)
        if form.is_valid():
            return HttpResponseRedirect(page_of(user))
        context = {
            "title": f"Set the password of {user}",
            "form": form,
            "back": page_of(user),
            "crumb": "Password",
            "note": "This ends their logins in every other browser.",
        }
        return render_page(request, "fields.html", context)

    def page_after_saving(self, user: User) -> str:
        return page_of(user)

    def removal(self, user: User) -> Removal:
        consequences = [
            f"Every login of {user} ends at once.",
            "The API keys that they have made keep working, and their changes stay on record.",
        ]
        if is_from_provider(user):
            consequences.append(
                "They get a new account at their next single sign-on, if the provider still gives "
                'them a role. To keep them out, clear "Active" instead.'
            )
        return _removal(user, consequences)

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
class GroupAdmin(OperationAdmin, auth_admin.GroupAdmin):
    form = PeopleForm

    def removal(self, group: Group) -> Removal:
        members = sorted(group.user_set.values_list("username", flat=True))
        loss = f"This takes its permissions from {named('user', members)}."
        consequences = [loss if members else "It has no members."]
        if group.name in GROUPS:
            consequences.append("Single sign-on gives this role no permissions while it is gone.")
        return _removal(group, consequences)
