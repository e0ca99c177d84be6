"""Chooses which of a model's versions are served, and with which settings."""

from typing import Any

from inference.errors import BadRequest, NotFound
from inference.operations.ingest import model_folder
from inference.operations.ingest.staging import MODEL_FILE
from inference.operations.lookups import (
    find_default,
    find_version,
    get_preset,
)
from inference.operations.names import aliases_needing
from inference.operations.sessions.choices import session_settings
from inference.schema.options import OwnOptions
from inference.schema.triton.fields import (
    Unservable,
    check_supported,
    device_kind,
    only_gpu,
)
from inference.schema.triton.messages import config_of
from inference.wording import quote, quote_all
from models_app.defaults import latest
from models_app.models import DEFAULT_PRESET, Origin, Preset, Version


def check_folder(name: str, config: Any) -> None:
    """Raises Unservable for what can be told without loading anything."""
    check_supported(config)
    if not model_folder.labels(name, config):
        file = config.default_model_filename or MODEL_FILE
        raise Unservable(f"it has no ONNX model, which would be in VERSION/{quote(file)[1:-1]}")


def check_files_remain(name: str, config: Any) -> None:
    """A file that is deleted on the way to being replaced must not bring an older version back."""
    emptied = set(model_folder.numbered_folders(name)) - set(model_folder.labels(name, config))
    for label in sorted(emptied):
        if (version := find_version(name, label)) and version.serving:
            raise BadRequest(
                f"version {label} has lost its model file; to stop it, delete its folder"
            )


def wanted_labels(name: str, config: Any) -> list[str]:
    """Returns the versions that following the folder would serve."""
    has_config = model_folder.has_config(name)
    return chosen_labels(name, config) if has_config else model_folder.labels(name, config)


def chosen_labels(name: str, config: Any) -> list[str]:
    present = model_folder.labels(name, config)
    numbers = [label for label in present if label.isdecimal()]
    # Triton passes over a folder such as `002`, and so its users may have put one aside that way.
    plain = [label for label in numbers if label == str(int(label))]
    return _by_policy(plain or numbers or present, config)


def _by_policy(labels: list[str], config: Any) -> list[str]:
    policy = config.version_policy
    if policy.HasField("all"):
        return labels
    if not policy.HasField("specific"):
        return labels[-(policy.latest.num_versions or 1) :]
    wanted = list(dict.fromkeys(map(str, policy.specific.versions)))
    if missing := [label for label in wanted if label not in labels]:
        raise NotFound(f"version_policy names {quote_all(missing)}, which the model folder lacks")
    return wanted


def to_restore(name: str, is_in_folder: bool) -> list[str]:
    """Returns the versions that unload ended or, if nothing else would be served, the default."""
    replaced = (Origin.FOLDER, Origin.POSTED) if is_in_folder else (Origin.FOLDER,)
    stored = Version.objects.filter(model__name=name).select_related("session")
    kept = [each for each in stored if each.origin not in replaced or aliases_needing(each)]
    if not kept and not is_in_folder:
        raise NotFound(f"it is not uploaded, and the model folder has no {name}/VERSION/model.onnx")
    ended = [each.label for each in kept if each.unloaded_session is not None]
    if ended or is_in_folder or any(each.serving for each in kept):
        return ended
    default = find_default(name)
    return [default.label if default else latest(each.label for each in kept)]


def kept_option(name: str, label: str) -> dict[str, object] | None:
    known = find_version(name, label)
    session = known.serving if known else None
    if session is None:
        return None
    return {**session.option, **({"preset": session.preset.name} if session.preset else {})}


def settings_of(name: str, label: str, config: Any) -> tuple[Preset | None, OwnOptions]:
    """A version keeps the settings that it had; a new one takes them from the config."""
    known = find_version(name, label)
    kept = known and (session_settings(known.session) if known.serving else known.unloaded_session)
    own: OwnOptions = {}
    # A model that arrived before its config was put on the CPU only for want of one.
    is_first_config = known and config.ListFields() and "config" not in known.triton_config
    if kept and not (is_first_config and kept == {"preset": None, "option": {}}):
        preset, own = get_preset(kept["preset"]) if kept["preset"] else None, kept["option"]
    else:
        preset = get_preset(DEFAULT_PRESET)
    # A device that the last config chose goes with that config.
    before = config_of(known.triton_config.get("config") if known else None)
    kind, cuda = device_kind(config), own.get("cuda") or {}
    own = own.copy()
    if only_gpu(before) is not None:
        cuda = {key: value for key, value in cuda.items() if key != "device_id"}
    if (gpu := only_gpu(config)) is not None:
        cuda = {**cuda, "device_id": gpu}
    if kind:
        own["cuda"] = cuda if kind == "cuda" else False
    elif device_kind(before):
        own.pop("cuda", None)
    return preset, own
