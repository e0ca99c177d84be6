"""Lists the settings and the files that a version has, and that are without effect."""

import logging

from inference.catalogue.records import EVERY_OUTPUT
from inference.operations.ingest import triton_config, triton_keys
from inference.schema.option_effects import ignored_for_pipeline, ignored_options
from inference.schema.options import Options, StoredOptions, overlay, resolve
from inference.schema.signature import Signature
from inference.schema.triton import fields
from inference.schema.triton.messages import config_of
from inference.schema.triton.runtime_options import options_by_field
from inference.schema.triton.view import TritonView
from inference.tasks import hints
from models_app.models import Session, Version

logger = logging.getLogger(__name__)

OF_CONFIG = triton_config.as_ignored("")
OVERRIDDEN = "the session or its preset sets it otherwise"


def ignored_by(version: Version) -> list[str]:
    from_files = (version.triton_config, *version.adapters.values())
    ignored = [name for each in from_files for name in each.get("ignored", ())]
    ignored += _unread_files(version)
    if session := version.serving:
        ignored += map(triton_config.as_ignored, _unused_by_session(version, session))
        options = resolve(session.preset.options if session.preset else None, session.option)
        if version.pipeline:
            ignored += ignored_for_pipeline(options)
        else:
            ignored += ignored_options(options, on_gpu=bool(session.provider_options))
    return list(dict.fromkeys(ignored))


def hints_for(version: Version) -> list[str]:
    """Returns what to do about each of its files that will not do what it seems meant for."""
    found = list(hints.describe_unread(_unread_files(version)))
    counts = version.triton_config.get("label_counts", {})
    for output, file in version.triton_config.get("label_files", {}).items():
        named = None if output == EVERY_OUTPUT else output
        signature = Signature.from_json(version.signature)
        found.append(
            hints.describe_misfit(file, counts.get(file, 0), named, signature, version.adapters)
        )
    return [f"{each}." for each in found if each]


def _unread_files(version: Version) -> dict[str, str]:
    label_files = version.triton_config.get("label_files", {}).values()
    return hints.unread_files(version.entry, version.files, label_files, version.adapters)


def ignored_in_config(version: Version) -> dict[str, str]:
    """Returns each field of the version's config.pbtxt that has no effect, with the reason."""
    entries = version.triton_config.get("ignored", ())
    paths = (entry.removeprefix(OF_CONFIG) for entry in entries if entry.startswith(OF_CONFIG))
    found = {path: _why_ignored(version, path) for path in paths}
    return found | (_unused_by_session(version, version.session) if version.serving else {})


def log_ignored(version: Version) -> None:
    for path, reason in ignored_in_config(version).items():
        logger.warning("%s: %s%s is ignored, as %s", version, OF_CONFIG, path, reason)


def _why_ignored(version: Version, path: str) -> str:
    if "parameters" not in path and "accelerator" not in path:  # These have keys of their own.
        if triton_keys.unknown([tuple(path.split("."))]):
            return "Triton's schema has no such field"
        if "config" not in version.triton_config:
            return "the version was stored before that was applied; add or load it again"
    return fields.why_ignored(path, is_of_ensemble=bool(version.pipeline))


def _unused_by_session(version: Version, session: Session) -> dict[str, str]:
    """Returns the fields that would be applied to another model, or under other options."""
    if not (stored := version.triton_config.get("config")):
        return {}
    view = TritonView.of(Signature.from_json(session.signature), stored)
    unused = {path: fields.why_ignored(path) for path in view.ignored}
    if version.pipeline:
        return unused
    config, on_gpu = config_of(stored), bool(session.provider_options)
    preset = session.preset.options if session.preset else None
    options = resolve(preset, session.option, version.triton_config.get("options", {}))
    if fields.device_kind(config) == ("cpu" if on_gpu else "cuda"):
        unused["instance_group.kind"] = OVERRIDDEN
    if fields.only_gpu(config) not in (None, options.cuda_options.get("device_id")):
        unused["instance_group.gpus"] = OVERRIDDEN
    if session.unmerged_because and config.max_batch_size > 1:
        unused["dynamic_batching"] = f"requests are not merged, because {session.unmerged_because}"
    without_effect = ignored_options(options, on_gpu)
    for path, wanted in options_by_field(config).items():
        if options != Options(**overlay(vars(options), wanted)):
            # Its limit on a request's rows still holds.
            unused["dynamic_batching" if path == "max_batch_size" else path] = OVERRIDDEN
        elif "cuda_options" in wanted and not on_gpu:
            unused[path] = "the version runs on the CPU"
        elif not _names_of(wanted).isdisjoint(without_effect):
            unused[path] = "it has no effect with the other settings"
    return unused


def _names_of(options: StoredOptions) -> set[str]:
    within = options.get("session_options") or options.get("cuda_options") or ()
    return {*options, *(f"{group}.{name}" for group in options for name in within)}
