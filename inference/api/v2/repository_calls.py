"""Triton's model repository calls, in any encoding."""

from collections.abc import Iterator, Mapping

from inference.catalogue.callers import Caller
from inference.catalogue.catalogue import Catalogue
from inference.errors import BadRequest, Conflict, NotFound
from inference.operations.ingest import triton_config
from inference.operations.triton_repository import known_versions, load_model, unload_model
from inference.serving.data_plane import DataPlane
from inference.system.pacing import paced
from inference.wording import quote


def index(
    caller: Caller, catalogue: Catalogue, plane: DataPlane, only_ready: bool
) -> Iterator[dict[str, str]]:
    reasons = {} if only_ready else dict.fromkeys(known_versions(), "unloaded")
    for served in paced(catalogue.sessions):
        reasons[served.model, served.label] = plane.why_unavailable(served)
    return (
        {
            "name": name,
            "version": label,
            "state": "UNAVAILABLE" if reason else "READY",
            "reason": reason,
        }
        for (name, label), reason in sorted(reasons.items())
        if caller.may_use(name) and not (only_ready and reason)
    )


def load(caller: Caller, model: str, config: str | None, files: Mapping[str, bytes]) -> list[str]:
    """Returns the parts of `config` that have no effect."""
    try:
        load_model(caller, model, config, files)
    except (BadRequest, Conflict, NotFound) as error:
        error.about(f"failed to load {quote(model)}")  # Triton's clients look for these words.
        raise
    return [f"config.{name}" for name in triton_config.ignored_in_json(config)] if config else []


def unload(caller: Caller, model: str, with_dependents: bool = False) -> None:
    unload_model(caller, model)
