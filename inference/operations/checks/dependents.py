"""Finds the pipelines whose answers a change to one model would change."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from inference.catalogue.served_version import ServedVersion
from inference.operations.lookups import find_default, get_version
from inference.operations.names import aliases_using
from inference.operations.pipelines.guard import served_pipelines
from models_app.models import Version

type Names = Collection[str | None]  # by which steps call a model. None is its default.

_outgoing = ContextVar[Collection[tuple[str, str]]]("outgoing", default=())


@contextmanager
def replacing(versions: Collection[tuple[str, str]]) -> Iterator[None]:
    """In this block, these versions do not hold back their steps, as the same change ends them."""
    token = _outgoing.set(versions)
    try:
        yield
    finally:
        _outgoing.reset(token)


def _is_excused(served: ServedVersion) -> bool:
    if served.why_broken or (served.model, served.label) in _outgoing.get():
        return True
    return any(_is_excused(step) for step in served.steps if step.is_pipeline)


def names_of(version: Version) -> Names:
    """Returns every name that leads a step to this version."""
    is_default = find_default(version.model.name) == version
    aliases = version.aliases.values_list("name", flat=True)
    return frozenset({version.label, *aliases, *([None] if is_default else [])})


def calling(model: str, names: Names) -> list[Version]:
    """Returns those that an alias or a default gives traffic, as only they must pass checks."""
    kept = (each for each in served_pipelines() if not _is_excused(each))
    reached = (each for each in kept if _calls(each, model, names))
    versions = [get_version(each.model, each.label) for each in reached]
    return [
        each for each in versions if aliases_using(each) or find_default(each.model.name) == each
    ]


def _calls(served: ServedVersion, model: str, names: Names) -> bool:
    stated = served.record.pipeline["steps"] if served.record.pipeline and served.steps else ()
    return any(step["model"] == model and step.get("version") in names for step in stated) or any(
        _calls(step, model, names) for step in served.steps
    )
