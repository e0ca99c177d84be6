"""The three ready-made groups."""

from typing import Any

from django.apps import apps
from django.contrib.auth.management import create_permissions
from django.contrib.auth.models import Group, Permission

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
