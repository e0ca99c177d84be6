"""Triton's model repository calls, in any encoding."""

from collections.abc import Iterator, Mapping

from inference.catalogue.callers import Caller
from inference.catalogue.catalogue import Catalogue
from inference.errors import BadRequest, Conflict, NotFound
from inference.operations.ingest import triton_config
from inference.operations.repository.index import UNLOADED, known_versions
from inference.operations.repository.loading import load_model, unload_model
from inference.serving.data_plane import DataPlane
from inference.system.pacing import paced
from inference.wording import quote


def index(
    caller: Caller, catalogue: Catalogue, plane: DataPlane, only_ready: bool
) -> Iterator[dict[str, str]]:
    """A version that is ready has a reason if newer files for it have been refused."""
    failures = {} if only_ready else known_versions()
    states = {key: ("UNAVAILABLE", failure or UNLOADED) for key, failure in failures.items()}
    for served in paced(catalogue.sessions):
        key, reason = (served.model, served.label), plane.why_unavailable(served)
        states[key] = ("UNAVAILABLE", reason) if reason else ("READY", failures.get(key, ""))
        states.pop((served.model, ""), None)
    return (
        {"name": name, "version": label, "state": state, "reason": reason}
        for (name, label), (state, reason) in sorted(states.items())
        if caller.may_use(name) and (state == "READY" or not only_ready)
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
    unload_model(caller, model, with_dependents)
