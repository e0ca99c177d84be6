"""Triton's load and unload calls. Each is safe to repeat."""

import io
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from inference.catalogue import folder_notes
from inference.catalogue.callers import OPERATOR, Caller
from inference.catalogue.folder_notes import Note
from inference.errors import BadRequest, Conflict, NotFound, ServerError, Unavailable, blaming
from inference.operations.changes import changing
from inference.operations.creating import create_session
from inference.operations.ingest import ensembles, model_folder, triton_config
from inference.operations.ingest.staging import MODEL_FILE, Stage, Staged, staging
from inference.operations.lookups import (
    check_label,
    check_name,
    find_default,
    find_version,
    get_preset,
)
from inference.operations.names import aliases_needing
from inference.operations.pipelines.guard import pipelines_needing
from inference.operations.pipelines.steps import check_reach
from inference.operations.repository.cut_short import check_whole
from inference.operations.sessions import (
    check_servable,
    check_session,
    remove_session,
    serve,
    session_settings,
)
from inference.schema.options import OwnOptions
from inference.schema.triton.fields import (
    Unservable,
    check_supported,
    device_kind,
    is_ensemble,
    only_gpu,
)
from inference.schema.triton.messages import config_of
from inference.wording import quote, quote_all
from models_app.defaults import latest
from models_app.models import DEFAULT_PRESET, Origin, Preset, Scope, Session, Version

Plan = dict[str, Staged | None]  # by label; None for a version that is stored already


def load_model(
    actor: Caller, name: str, config_json: str | None, files: Mapping[str, bytes]
) -> None:
    """Serves the sent `files`, or else the folder's versions and those that unload ended."""
    _load_with_steps(actor, name, config_json, files, within=())


def _load_with_steps(
    actor: Caller,
    name: str,
    config_json: str | None,
    files: Mapping[str, bytes],
    within: Collection[str],
) -> None:
    """`within` has the ensembles that wait for this model, so that a circle of them ends."""
    actor.require(Scope.MANAGE, name)
    check_name(name, "a model's name")
    override = None if config_json is None else triton_config.text_from_json(config_json)
    with _noting(name, is_from_folder=override is None and not files) as leaving:
        config = model_folder.config(name) if override is None else triton_config.parse(override)
        check_supported(config)
        for step, label in ensembles.step_models(config):
            if step not in (name, *within) and not _is_served(step, label):
                with blaming(f"its step {quote(step)}"):
                    _load_with_steps(actor, step, None, {}, (name, *within))
        leaving += _load(actor, name, config, override, files)


def _is_served(name: str, label: str | None) -> bool:
    version = find_version(name, label) if label else find_default(name)
    return bool(version and version.serving)


def follow_model(name: str, is_polled: bool) -> None:
    """Serves a model as the folder has it. One with no config gets every version, on the CPU."""
    with _noting(name, is_from_folder=True) as leaving:
        config = model_folder.config(name)
        check_folder(name, config)
        if is_polled:
            check_whole(name)
            _check_files_remain(name, config)
        for step, label in ensembles.step_models(config):
            if (failure := folder_notes.failure_of(step)) and not _is_served(step, label):
                # In a circle, each would otherwise repeat the other's reason, at every attempt.
                why = "it is an ensemble that cannot be served" if _is_ensemble(step) else failure
                raise Unservable(f"its step {quote(step)}: {why}")
        if model_folder.has_config(name):
            try:
                leaving += _load(OPERATOR, name, config, None, {})
            except BadRequest as error:  # Its steps may be for another backend.
                raise Unservable(str(error)) if is_ensemble(config) else error from None
            return
        labels = model_folder.labels(name, config)
        for label in labels:
            with blaming(f"version {label}"):
                create_session(OPERATOR, name, label, _kept_option(name, label), exist_ok=True)
        if is_polled:
            leaving += stop_unneeded(OPERATOR, name, _others(name, labels, (Origin.FOLDER,)))


def check_folder(name: str, config: Any) -> None:
    """Raises Unservable for what can be told without loading anything."""
    check_supported(config)
    if not model_folder.labels(name, config):
        file = config.default_model_filename or MODEL_FILE
        raise Unservable(f"it has no ONNX model, which would be in VERSION/{quote(file)[1:-1]}")


def _check_files_remain(name: str, config: Any) -> None:
    """A file that is deleted on the way to being replaced must not bring an older version back."""
    emptied = set(model_folder.numbered_folders(name)) - set(model_folder.labels(name, config))
    for label in sorted(emptied):
        if (version := find_version(name, label)) and version.serving:
            raise BadRequest(
                f"version {label} has lost its model file; to stop it, delete its folder"
            )


@contextmanager
def _noting(name: str, is_from_folder: bool) -> Iterator[list[str]]:
    """Keeps the outcome for the index and for polling. It gives a list for the note's `leaving`."""
    is_noted = is_from_folder and model_folder.has(name)
    fingerprint, before = (
        model_folder.fingerprint(name) if is_noted else "",
        folder_notes.read(name),
    )
    leaving: list[str] = []
    try:
        yield leaving
    except (ServerError, OSError) as cause:
        error = cause if isinstance(cause, ServerError) else Unavailable(describe(cause))
        if is_noted:
            may_pass = isinstance(error, Conflict | Unavailable) or _is_ensemble(name)
            still_leaving = before.leaving if before and before.fingerprint else []
            folder_notes.write(name, Note(fingerprint, error.message, may_pass, still_leaving))
        raise error from None
    if is_noted:
        folder_notes.write(name, Note(fingerprint, leaving=leaving))


def _is_ensemble(name: str) -> bool:
    with suppress(ServerError, OSError):
        return is_ensemble(model_folder.config(name))
    return False


def describe(error: Exception) -> str:
    """Callers are not shown the server's paths."""
    if isinstance(error, OSError):
        return f"the files cannot be read: {error.strerror}"
    return error.message if isinstance(error, ServerError) else str(error)


def _load(
    actor: Caller, name: str, config: Any, override: str | None, files: Mapping[str, bytes]
) -> list[str]:
    """Returns the versions that it would have stopped, if nothing had needed them."""
    with ExitStack() as stack:
        if files:
            plan = _sent(
                stack, model_folder.config_text(name) if override is None else override, files
            )
        else:
            plan = _from_folder(stack, actor, name, config, override)
            plan |= dict.fromkeys(
                label for label in _to_restore(name, bool(plan)) if label not in plan
            )
        chosen = {label: _settings(name, label, config) for label in plan}
        # All are tried before any is served, so that one which fails leaves everything as it was.
        for label, staged in plan.items():
            with blaming(f"version {label}"):
                if staged and staged.content.pipeline:
                    check_reach(actor, staged.content.pipeline)
                known = check_servable(name, label, staged, exist_ok=True)
                check_session(known, staged, *chosen[label])
        for label, staged in plan.items():
            serve(actor, name, label, *chosen[label], staged=staged, exist_ok=True)
    if not any(plan.values()):
        return []
    return stop_unneeded(actor, name, _others(name, plan, (Origin.FOLDER, Origin.POSTED)))


def _others(name: str, labels: Collection[str], origins: Collection[Origin]) -> list[str]:
    served = Version.objects.filter(model__name=name, origin__in=origins, session__isnull=False)
    return list(served.exclude(label__in=labels).values_list("label", flat=True))


def stop_unneeded(actor: Caller, name: str, labels: Collection[str]) -> list[str]:
    """Returns those that are still served, as an alias or a pipeline needs them."""
    kept = []
    for version in Version.objects.filter(model__name=name, label__in=labels):
        if version.serving and version.origin in (Origin.FOLDER, Origin.POSTED):
            try:
                if aliases_needing(version) or pipelines_needing(version):
                    kept.append(version.label)
                else:
                    _unload(actor, [version.pk], remember=False)
            except Conflict:
                kept.append(version.label)
    return kept


def unload_model(actor: Caller, name: str, with_steps: bool = False) -> None:
    """`with_steps` also unloads those of an ensemble's steps that nothing else needs."""
    actor.require(Scope.MANAGE, name)
    versions = Version.objects.filter(model__name=check_name(name, "a model's name"))
    served = versions.filter(session__isnull=False)
    steps = {step["model"] for each in served if each.pipeline for step in each.pipeline["steps"]}
    _unload(actor, list(versions.values_list("pk", flat=True)), remember=True)
    pending = sorted(filter(actor.may_use, filter(model_folder.has, steps))) if with_steps else []
    for _ in range(2):  # A step may be needed only by another, which comes after it.
        for step in pending:
            needed = Version.objects.filter(model__name=step)
            if not any(aliases_needing(each) or pipelines_needing(each) for each in needed):
                unload_model(actor, step, with_steps=True)


def _unload(actor: Caller, versions: list[int], remember: bool) -> None:
    with changing():
        for session in Session.objects.filter(version__in=versions):
            if remember:
                Version.objects.filter(session=session).update(
                    unloaded_session=session_settings(session)
                )
            remove_session(actor, session)


def _kept_option(name: str, label: str) -> dict[str, object] | None:
    known = find_version(name, label)
    session = known.serving if known else None
    if session is None:
        return None
    return {**session.option, **({"preset": session.preset.name} if session.preset else {})}


def _sent(stack: ExitStack, config: str, files: Mapping[str, bytes]) -> Plan:
    labels = sorted({check_label(path.partition("/")[0]) for path in files if "/" in path})
    if not labels:
        raise BadRequest("name each file as `file:VERSION/NAME`, such as `file:1/model.onnx`")
    plan: Plan = {}
    for label in labels:
        stage: Stage = stack.enter_context(staging())
        for path, content in files.items():
            if path.startswith(f"{label}/") or "/" not in path:
                stage.add(path.removeprefix(f"{label}/"), io.BytesIO(content))
        if config and triton_config.FILE not in stage:
            stage.add(triton_config.FILE, io.BytesIO(config.encode()))
        plan[label] = Staged(stage.finish(), Origin.POSTED)
    return plan


def _from_folder(
    stack: ExitStack, actor: Caller, name: str, config: Any, override: str | None
) -> Plan:
    before = model_folder.fingerprint(name)
    plan: Plan = {}
    for label in _chosen_labels(name, config):
        stage = stack.enter_context(staging())
        with blaming(f"version {label}"):
            model_folder.gather(actor, stage, name, label, override)
            plan[label] = Staged(stage.finish(), Origin.FOLDER)
    if model_folder.fingerprint(name) != before:
        raise Conflict("its files changed while they were being read; try again")
    return plan


def wanted_labels(name: str, config: Any) -> list[str]:
    """Returns the versions that following the folder would serve."""
    has_config = model_folder.has_config(name)
    return _chosen_labels(name, config) if has_config else model_folder.labels(name, config)


def _chosen_labels(name: str, config: Any) -> list[str]:
    present = model_folder.labels(name, config)
    return _by_policy([label for label in present if label.isdecimal()] or present, config)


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


def _to_restore(name: str, is_in_folder: bool) -> list[str]:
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


def _settings(name: str, label: str, config: Any) -> tuple[Preset | None, OwnOptions]:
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
