"""Stops the versions that a load has superseded, or that have left the model folder."""

from collections.abc import Collection

from inference.catalogue.callers import Caller
from inference.errors import Conflict
from inference.operations.changes import changing
from inference.operations.names import aliases_needing
from inference.operations.pipelines.guard import is_pinned, pipelines_needing
from inference.operations.sessions.choices import session_settings
from inference.operations.sessions.ending import remove_session
from models_app.models import Origin, Session, Version


def is_held(version: Version, has_successor: bool) -> bool:
    """A pipeline that only follows the default can go on with another version, if that fits."""
    needs = is_pinned if has_successor else pipelines_needing
    return bool(aliases_needing(version) or needs(version))


def stop_unneeded(actor: Caller, name: str, labels: Collection[str]) -> list[str]:
    """Returns those that are still served, as an alias or a pipeline needs them."""
    kept = []
    served = Version.objects.filter(
        model__name=name, origin__in=(Origin.FOLDER, Origin.POSTED), session__isnull=False
    )
    has_successor = served.exclude(label__in=labels).exists()
    # The latest goes last, so that none of the others becomes the default for a moment.
    for version in sorted(served.filter(label__in=labels), key=_by_number):
        try:
            if is_held(version, has_successor):
                kept.append(version.label)
            else:
                unload(actor, [version.pk], remember=False)
        except Conflict:
            kept.append(version.label)
    return kept


def _by_number(version: Version) -> tuple[int, str]:
    return len(version.label), version.label


def unload(actor: Caller, versions: list[int], remember: bool) -> None:
    with changing():
        for session in Session.objects.filter(version__in=versions):
            if remember:
                Version.objects.filter(session=session).update(
                    unloaded_session=session_settings(session)
                )
            remove_session(actor, session)
