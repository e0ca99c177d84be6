"""The forms for users and groups. Django validates and saves them, as part of an operation."""

from typing import Any

from django import forms
from django.contrib.admin.forms import AdminAuthenticationForm
from django.contrib.auth import update_session_auth_hash
from django.contrib.auth.forms import SetPasswordMixin, UserChangeForm, UserCreationForm
from django.contrib.auth.models import User

from inference.admin.editing.forms import OperationForm
from inference.catalogue.callers import Caller
from inference.operations.people import is_from_provider, saving_person, set_password
from inference.operations.states import password_state


class LoginForm(AdminAuthenticationForm):
    def confirm_login_allowed(self, user: Any) -> None:
        """A password would let someone in whom the provider has since turned away."""
        if is_from_provider(user):
            raise forms.ValidationError("This account logs in through single sign-on.")
        super().confirm_login_allowed(user)


class PeopleForm(OperationForm):
    def perform(self, caller: Caller) -> Any:
        with saving_person(caller, self.instance):
            # This is Django's own step, which fills the record in and checks that its name is free.
            super(OperationForm, self)._post_clean()  # type: ignore[misc]
            if not self.errors:
                self.save()
        return self.instance


class UserForm(PeopleForm, UserChangeForm):  # type: ignore[type-arg]
    pass


class NewUserForm(PeopleForm, UserCreationForm):  # type: ignore[type-arg]
    def perform(self, caller: Caller) -> Any:
        self.instance.is_staff = True  # The admin is all that a user is for.
        return super().perform(caller)


class PasswordForm(SetPasswordMixin, OperationForm):  # type: ignore[type-arg]
    state = staticmethod(password_state)
    password1, password2 = SetPasswordMixin.create_password_fields()

    class Meta:
        model = User
        fields: list[str] = []

    def clean(self) -> None:
        self.validate_passwords()
        self.validate_password_for_user(self.instance)

    def perform(self, caller: Caller) -> User:
        user = set_password(caller, self.instance, self.cleaned_data["password1"])
        if user == self.request.user:
            update_session_auth_hash(self.request, user)
        return user

    def outcome(self) -> str:
        return f"The password of {self.instance} is changed, and their other logins have ended."
