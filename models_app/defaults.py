"""Which version answers a caller who names none, or who names `latest`."""

from collections.abc import Iterable

from django.db.models import QuerySet

from models_app.models import PRODUCTION, Alias, Model, Origin, Version


def latest(labels: Iterable[str]) -> str:
    """Returns the highest label if all are integers, else the last. `labels` is oldest first."""
    labels = list(labels)
    return max(labels, key=int) if all(map(str.isdecimal, labels)) else labels[-1]


def default_names(models: QuerySet[Model]) -> dict[str, str]:
    """Returns, by model, the alias or label that callers get by default. A model may have none.

    That is `production` wherever the name exists, even if its version is not served, so that no
    other quietly takes its place. An upload is unchecked, and so is never chosen for being latest.
    """
    versions = Version.objects.filter(model__in=models)
    candidates = versions.filter(session__isnull=False).exclude(origin=Origin.UPLOAD)
    labels: dict[str, list[str]] = {}
    for model, label in candidates.values_list("model__name", "label"):
        labels.setdefault(model, []).append(label)
    names = {model: latest(each) for model, each in labels.items()}
    aliases = Alias.objects.filter(model__in=models)
    for named in (aliases.filter(name=PRODUCTION), versions.filter(label=PRODUCTION)):
        names |= dict.fromkeys(named.values_list("model__name", flat=True), PRODUCTION)
    return names


def why_no_default(model: str) -> str:
    return (
        f"{model!r} has no default version, as it has no alias '{PRODUCTION}' and an upload never "
        "becomes the default by itself. Name a version, or create that alias"
    )
