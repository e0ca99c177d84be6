"""Triton's model repository calls: index, load and unload. Each is safe to repeat."""

import io
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from inference.errors import BadRequest, NotFound, blaming
from inference.operations import model_folder, triton_config
from inference.operations.changes import changing
from inference.operations.creating import create_session
from inference.operations.lookups import check_label, check_name, find_version, get_preset
from inference.operations.sessions import remove_session, serve, session_settings
from inference.operations.staging import Stage, staging
from inference.serving.access import Caller
from inference.serving.catalogue import latest
from inference.wording import quote
from models_app.models import DEFAULT_PRESET, Origin, Preset, Scope, Session, Version

BATCHING_PRESET = "batched"


def known_versions() -> set[tuple[str, str]]:
    """Every version that could be loaded, whether it is stored or in the model folder."""
    known = set(Version.objects.values_list("model__name", "label"))
    for name in model_folder.models():
        with suppress(BadRequest):  # Loading that model will say what is wrong with its config.
            known.update(
                (name, label) for label in model_folder.labels(name, model_folder.config(name))
            )
    return known


def load_model(
    actor: Caller, name: str, config_json: str | None, files: Mapping[str, bytes]
) -> None:
    """Serve the sent `files`, or else the folder's versions and those that unload ended."""
    actor.require(Scope.MANAGE, name)
    check_name(name, "a model's name")
    config = (
        model_folder.config(name) if config_json is None else triton_config.from_json(config_json)
    )
    if files:
        _load_sent(actor, name, config, files)
        return
    present = model_folder.labels(name, config)
    wanted = _by_policy([label for label in present if label.isdecimal()] or present, config)
    stored = list(Version.objects.filter(model__name=name).select_related("session"))
    if not wanted and not stored:
        raise NotFound(f"{quote(name)} is neither in the model folder nor uploaded")
    for label in wanted:
        with staging() as stage:
            known = find_version(name, label)
            if not known or known.origin in (Origin.FOLDER, Origin.POSTED):
                model_folder.gather(actor, stage, name, label, config)
            _serve(actor, name, label, config, stage, Origin.FOLDER)
    others = [each for each in stored if each.label not in wanted]
    for version in others:
        if version.origin == Origin.FOLDER and wanted:
            _unload(actor, name, version.label)  # The version policy no longer names it.
        elif version.unloaded_session is not None:
            _serve(actor, name, version.label, config)
    if not Session.objects.filter(version__model__name=name).exists():
        _serve(actor, name, latest(each.label for each in others), config)


def load_folder(actor: Caller) -> None:
    """Serve all that the model folder has: by its version policy, where it has Triton's config."""
    for name in model_folder.models():
        with blaming(name):
            labels = model_folder.labels(name, model_folder.config(name))
            if labels and model_folder.has_config(name):
                load_model(actor, name, None, {})
                continue
            for label in labels:
                # A version that is served already keeps its settings, and takes a changed file.
                session = getattr(find_version(name, label), "session", None)
                option = session and session.option | (
                    {"preset": session.preset.name} if session.preset else {}
                )
                create_session(actor, name, label, option, replace=True)


def unload_model(actor: Caller, name: str) -> None:
    actor.require(Scope.MANAGE, name)
    _unload(actor, check_name(name, "a model's name"))


def _unload(actor: Caller, name: str, label: str | None = None) -> None:
    with changing():
        sessions = Session.objects.filter(version__model__name=name)
        for session in sessions.filter(version__label=label) if label else sessions:
            Version.objects.filter(session=session).update(
                unloaded_session=session_settings(session)
            )
            remove_session(actor, session)


def _load_sent(actor: Caller, name: str, config: Any, files: Mapping[str, bytes]) -> None:
    labels = sorted({check_label(path.partition("/")[0]) for path in files if "/" in path})
    if not labels:
        raise BadRequest("name each file as `file:VERSION/NAME`, such as `file:1/model.onnx`")
    for label in labels:
        with staging() as stage:
            for path, content in files.items():
                if path.startswith(f"{label}/") or "/" not in path:
                    stage.add(path.removeprefix(f"{label}/"), io.BytesIO(content))
            if config.ListFields() and triton_config.FILE not in stage:
                stage.add(triton_config.FILE, io.BytesIO(triton_config.as_file(config)))
            _serve(actor, name, label, config, stage, Origin.POSTED)


def _by_policy(labels: list[str], config: Any) -> list[str]:
    policy = config.version_policy
    if policy.HasField("all"):
        return labels
    if policy.HasField("specific"):
        return [label for label in labels if label in map(str, policy.specific.versions)]
    return labels[-(policy.latest.num_versions or 1) :]


def _serve(
    actor: Caller,
    name: str,
    label: str,
    config: Any,
    stage: Stage | None = None,
    origin: Origin = Origin.FOLDER,
) -> None:
    """A version keeps the settings that it had; a new one takes them from the config."""
    known = find_version(name, label)
    kept = known and (
        session_settings(known.session) if hasattr(known, "session") else known.unloaded_session
    )
    if kept:
        preset, own = kept["preset"] and get_preset(kept["preset"]), kept["option"]
    else:
        batches = config.HasField("dynamic_batching") and config.max_batch_size > 0
        preset = batches and Preset.objects.filter(name=BATCHING_PRESET).first()
        preset, own = preset or get_preset(DEFAULT_PRESET), {}
    kinds = {triton_config.KINDS[group.kind] for group in config.instance_group}
    if kinds in ({"KIND_CPU"}, {"KIND_GPU"}):
        own = {**own, "cuda": (own.get("cuda") or {}) if "KIND_GPU" in kinds else False}
    staged = (stage.finish(), origin) if stage and len(stage) else None
    serve(actor, name, label, preset, own, staged=staged, replace=True)
