"""Triton's model repository calls: index, load and unload. Each is safe to repeat."""

import io
import logging
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any

from django.conf import settings

from inference.catalogue.callers import Caller
from inference.errors import BadRequest, NotFound, blaming
from inference.operations.changes import changing
from inference.operations.creating import create_session
from inference.operations.ingest import model_folder, triton_config
from inference.operations.ingest.staging import Stage, Staged, staging
from inference.operations.lookups import (
    check_label,
    check_name,
    find_default,
    find_version,
    get_preset,
)
from inference.operations.names import aliases_needing
from inference.operations.sessions import (
    check_servable,
    check_session,
    remove_session,
    serve,
    session_settings,
)
from inference.schema.options import OwnOptions
from inference.wording import quote, quote_all
from models_app.defaults import latest
from models_app.models import DEFAULT_PRESET, Origin, Preset, Scope, Session, Version

logger = logging.getLogger(__name__)

BATCHING_PRESET = "batched"

Plan = dict[str, Staged | None]  # by label; None for a version that is stored already


def known_versions() -> set[tuple[str, str]]:
    """Returns every version that could be loaded, whether it is stored or in the model folder."""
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
    """Serves the sent `files`, or else the folder's versions and those that unload ended."""
    actor.require(Scope.MANAGE, name)
    check_name(name, "a model's name")
    config = (
        model_folder.config(name) if config_json is None else triton_config.from_json(config_json)
    )
    if platform := triton_config.other_platform(config):
        raise BadRequest(f"its config is for {quote(platform)}, and only ONNX models can be served")
    with ExitStack() as stack:
        if files:
            plan = _sent(stack, config, files)
        else:
            plan = _from_folder(stack, actor, name, config)
            plan |= dict.fromkeys(
                label for label in _to_restore(name, bool(plan)) if label not in plan
            )
        chosen = {label: _settings(name, label, config) for label in plan}
        # All are tried before any is served, so that one which fails leaves everything as it was.
        for label, staged in plan.items():
            with blaming(f"version {label}"):
                known = check_servable(name, label, staged, exist_ok=True)
                check_session(known, staged, *chosen[label])
        for label, staged in plan.items():
            serve(actor, name, label, *chosen[label], staged=staged, exist_ok=True)
    if any(plan.values()):
        replaced = Version.objects.filter(
            model__name=name, origin__in=(Origin.FOLDER, Origin.POSTED)
        )
        _unload(
            actor,
            [each.pk for each in replaced.exclude(label__in=plan) if not aliases_needing(each)],
            remember=False,
        )


def load_folder(actor: Caller) -> None:
    """Serves all that the model folder has, by the version policy of any Triton config."""
    names = model_folder.models()
    if not names:
        raise NotFound(f"--model-dir ({settings.MODEL_DIR}) has no model folders")
    for name in names:
        with blaming(name):
            config = model_folder.config(name)
            labels = model_folder.labels(name, config)
            if not labels or triton_config.other_platform(config):
                logger.warning("The model folder's %r is skipped, as it has no ONNX model", name)
            elif model_folder.has_config(name):
                load_model(actor, name, None, {})
            else:
                for label in labels:
                    create_session(actor, name, label, _kept_option(name, label), exist_ok=True)


def unload_model(actor: Caller, name: str) -> None:
    actor.require(Scope.MANAGE, name)
    versions = Version.objects.filter(model__name=check_name(name, "a model's name"))
    _unload(actor, list(versions.values_list("pk", flat=True)), remember=True)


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


def _sent(stack: ExitStack, config: Any, files: Mapping[str, bytes]) -> Plan:
    labels = sorted({check_label(path.partition("/")[0]) for path in files if "/" in path})
    if not labels:
        raise BadRequest("name each file as `file:VERSION/NAME`, such as `file:1/model.onnx`")
    plan: Plan = {}
    for label in labels:
        stage: Stage = stack.enter_context(staging())
        for path, content in files.items():
            if path.startswith(f"{label}/") or "/" not in path:
                stage.add(path.removeprefix(f"{label}/"), io.BytesIO(content))
        if config.ListFields() and triton_config.FILE not in stage:
            stage.add(triton_config.FILE, io.BytesIO(triton_config.as_file(config)))
        plan[label] = Staged(stage.finish(), Origin.POSTED)
    return plan


def _from_folder(stack: ExitStack, actor: Caller, name: str, config: Any) -> Plan:
    present = model_folder.labels(name, config)
    plan: Plan = {}
    for label in _by_policy([label for label in present if label.isdecimal()] or present, config):
        stage = stack.enter_context(staging())
        with blaming(f"version {label}"):
            model_folder.gather(actor, stage, name, label, config)
            plan[label] = Staged(stage.finish(), Origin.FOLDER)
    return plan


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
    if kept:
        preset, own = get_preset(kept["preset"]) if kept["preset"] else None, kept["option"]
    elif config.HasField("dynamic_batching") and config.max_batch_size > 0:
        preset = Preset.objects.filter(name=BATCHING_PRESET).first() or get_preset(DEFAULT_PRESET)
    else:
        preset = get_preset(DEFAULT_PRESET)
    kinds = {triton_config.KINDS[group.kind] for group in config.instance_group}
    if kinds in ({"KIND_CPU"}, {"KIND_GPU"}):
        own = {**own, "cuda": (own.get("cuda") or {}) if "KIND_GPU" in kinds else False}
    return preset, own
