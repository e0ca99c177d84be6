"""Keeps a label or an alias from coming to mean something else, and guards what aliases need."""

from django.db.models import Q

from inference.errors import Conflict
from inference.operations.ingest.staging import Staged
from inference.operations.lookups import find_version
from inference.wording import quote, quote_all
from models_app.models import PRODUCTION, Alias, Origin, RetiredName, Version


def find_retired(model: str, name: str) -> RetiredName | None:
    return RetiredName.objects.filter(model__name=model, name=name).first()


def retire(record: Version | Alias) -> None:
    """Remembers the name of a record that is about to be deleted."""
    if isinstance(record, Version):
        name, meaning = record.label, {"digest": record.digest, "origin": record.origin}
    else:
        name, meaning = record.name, {"digest": "", "origin": ""}
    RetiredName.objects.update_or_create(model=record.model, name=name, defaults=meaning)


def check_label_may_take(model: str, label: str, staged: Staged, overwrite: bool) -> None:
    """Raises Conflict unless the label may stand for this content. `overwrite` is --replace."""
    held = find_version(model, label) or find_retired(model, label)
    if held is None:
        is_added = staged.origin in (Origin.UPLOAD, Origin.COMMAND)
        if label == PRODUCTION and is_added and Version.objects.filter(model__name=model).exists():
            raise Conflict(
                f"a version labelled '{PRODUCTION}' would take over the calls to {quote(model)} "
                "unchecked; use another label, and point the alias at it"
            )
        return
    if held.digest == staged.content.digest:
        return
    if isinstance(held, Version):
        history = f"{held} already exists with other content"
    elif held.digest:
        history = f"{held} has had other content, which its callers may still expect"
    else:
        history = f"{held} has been an alias, which its callers may still expect"
    origins = (held.origin, staged.origin)
    if Origin.UPLOAD in origins:
        raise Conflict(f"{history}, and an uploaded version never changes; use a new version")
    if Origin.COMMAND in origins and not overwrite:
        raise Conflict(
            f"{history}. Use a new version, or `ortsite add ... --replace` to give this label "
            "other content"
        )


def check_alias_may_take(model: str, name: str) -> None:
    if find_version(model, name):
        raise Conflict(
            f"{quote(name)} is a version of {quote(model)}, so it cannot be an alias too"
        )
    retired = find_retired(model, name)
    # Callers of `production` ask for whatever is current, even where it began as a label.
    if retired and retired.digest and name != PRODUCTION:
        raise Conflict(
            f"{quote(name)} has been a version of {quote(model)}, and its callers would get "
            "another's answers; use another name for the alias"
        )


def aliases_using(version: Version) -> list[str]:
    """Returns the aliases that send it traffic."""
    uses = Q(version=version) | Q(split=version) | Q(shadow=version)
    return list(Alias.objects.filter(uses).values_list("name", flat=True))


def aliases_returning_to(version: Version) -> list[str]:
    """Returns the aliases that a rollback would move to it."""
    return list(Alias.objects.filter(previous=version).values_list("name", flat=True))


def aliases_needing(version: Version) -> list[str]:
    return sorted({*aliases_using(version), *aliases_returning_to(version)})


def check_unneeded(version: Version, force: bool) -> None:
    """With `force`, an alias may lose its way back. It never loses a version that it names."""
    if aliases := aliases_using(version):
        raise Conflict(f"{version} is in use: move or delete the alias {quote_all(aliases)} first")
    if not force and (aliases := aliases_returning_to(version)):
        raise Conflict(
            f"{version} is where the alias {quote_all(aliases)} would roll back to. To do without "
            "that, add ?force=true (--force)"
        )
