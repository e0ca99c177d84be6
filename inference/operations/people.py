"""The accounts of people who come through single sign-on, and the rule that keeps a way in."""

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
from inference.errors import Forbidden
from inference.operations.changes import record
from models_app.models import Identity, Revision, Scope

PROVIDER = Caller("single sign-on", Scope.MANAGE)
LONGEST_NAME = 140  # Django allows 150, and a number may have to follow.
LONGEST_EMAIL = 254
FIELDS = ("username", "first_name", "last_name", "email", "is_active", "is_staff", "is_superuser")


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
    """No other change runs during the block. No snapshot follows, as it holds no people."""
    with transaction.atomic():
        Revision.objects.select_for_update().get()
        yield


def state_of(subject: User | Group) -> dict[str, Any]:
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
        before = state_of(user) if user else None
        if not user and person.roles:
            user = User.objects.create_user(_free_name(person.name))
            Identity.objects.create(user=user, issuer=person.issuer, subject=person.subject)
        if user:
            _update(user, person)
            if (after := state_of(user)) != before:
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
