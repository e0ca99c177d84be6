"""Changes users and groups, by hand or at a single sign-on, and always keeps a way in."""

import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.contrib.auth.models import Group, User
from django.db import transaction

from inference.catalogue.callers import Caller
from inference.errors import Conflict, Forbidden
from inference.operations.changes import record, rehearsing
from inference.operations.preconditions import enforced
from models_app.models import Identity, Revision, Scope

PROVIDER = Caller("single sign-on", Scope.MANAGE)
LONGEST_NAME = 140  # Django allows 150, and a number may have to follow.
LONGEST_EMAIL = 254
FIELDS = ("username", "first_name", "last_name", "email", "is_active", "is_staff", "is_superuser")
LAST_ADMINISTRATOR = (
    "That would leave no administrator who can log in with a password. Make another one first."
)


@dataclass(frozen=True)
class Person:
    """What the provider has vouched for. Only `issuer` and `subject` say who it is."""

    issuer: str
    subject: str
    name: str
    email: str
    roles: list[str]
    has_groups_claim: bool


@contextmanager
def changing_people() -> Iterator[None]:
    """No other change runs during the block. No snapshot follows, as it holds no people.

    It looks at the result, as there are many ways to take the last administrator away.
    """
    with transaction.atomic():
        Revision.objects.select_for_update().get()
        had_administrator = has_local_administrator()
        with enforced():
            yield
        if had_administrator and not has_local_administrator():
            raise Conflict(LAST_ADMINISTRATOR)


@contextmanager
def saving_person(actor: Caller, subject: User | Group) -> Iterator[None]:
    """Records what the block has saved of a user or a group, which may be new."""
    with changing_people():
        before = _stored(subject)
        if before:
            subject.refresh_from_db()  # A save writes every column, even the password.
        yield
        if (after := _stored(subject)) != before:
            action = f"{'change' if before else 'add'} {subject._meta.model_name}"
            record(actor, action, subject, before, after)


def _stored(subject: User | Group) -> dict[str, Any] | None:
    found = type(subject).objects.filter(pk=subject.pk).first()
    return describe(found) if found else None


def set_password(actor: Caller, user: User, password: str) -> User:
    user.set_password(password)  # This is slow on purpose, so it comes before the lock.
    with changing_people():
        user.save(update_fields=["password"])
        record(actor, "change password", user)
    return user


def delete_person(actor: Caller, subject: User | Group) -> None:
    with changing_people():
        record(actor, f"delete {subject._meta.model_name}", subject, describe(subject))
        subject.delete()


def is_last_way_in(subject: User | Group) -> bool:
    """Says whether deleting a user or a group would leave no local administrator."""
    with rehearsing():
        had_administrator = has_local_administrator()
        type(subject).objects.filter(pk=subject.pk).delete()
        return had_administrator and not has_local_administrator()


def describe(subject: User | Group) -> dict[str, Any]:
    if isinstance(subject, Group):
        return {
            "name": subject.name,
            "permissions": sorted(subject.permissions.values_list("codename", flat=True)),
        }
    return {
        **{field: getattr(subject, field) for field in FIELDS},
        "groups": sorted(subject.groups.values_list("name", flat=True)),
        "permissions": sorted(subject.user_permissions.values_list("codename", flat=True)),
    }


def is_from_provider(user: User) -> bool:
    return hasattr(user, "identity")


def has_local_administrator() -> bool:
    """Says whether someone can manage users without the provider, which may be down."""
    able = User.objects.with_perm(
        "auth.change_user", backend="django.contrib.auth.backends.ModelBackend"
    )
    local = able.filter(is_staff=True, identity=None)
    return local.exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX).exists()


def sign_on(person: Person) -> User:
    """Gives the person's account exactly their roles. Refuses one with none, after doing so."""
    with changing_people():
        user = User.objects.filter(
            identity__issuer=person.issuer, identity__subject=person.subject
        ).first()
        before = describe(user) if user else None
        if not user and person.roles:
            user = User.objects.create_user(_free_name(person.name))
            Identity.objects.create(user=user, issuer=person.issuer, subject=person.subject)
        if user:
            _update(user, person)
            if (after := describe(user)) != before:
                record(PROVIDER, "change user" if before else "add user", user, before, after)
    if not user or not person.roles:
        hint = "" if person.has_groups_claim else " The provider sent no claim with your groups."
        raise Forbidden(
            f"you are in no group that may use ortsite.{hint} Ask an administrator for access"
        )
    if not user.is_active:
        raise Forbidden("your account here has been deactivated. Ask an administrator")
    return user


def _update(user: User, person: Person) -> None:
    user.email = person.email[:LONGEST_EMAIL]
    user.is_staff, user.is_superuser = bool(person.roles), False
    if not person.roles:
        user.set_unusable_password()  # Each is random, so this ends their logins in other browsers.
    user.save()
    user.groups.set(Group.objects.filter(name__in=person.roles))
    user.user_permissions.clear()


def _free_name(wanted: str) -> str:
    """Keeps to ASCII, so that no name in the record of changes only looks like another."""
    name = re.sub(r"[^\w.@+-]", "_", wanted[:LONGEST_NAME], flags=re.ASCII)
    names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
    return next(each for each in names if not User.objects.filter(username__iexact=each).exists())
