"""Saves a trial as a new version, which is added as any upload is."""

from contextlib import suppress
from pathlib import Path, PurePosixPath

from inference.catalogue.callers import Caller
from inference.errors import BadRequest, Conflict, ServerError, blaming
from inference.operations.changes import record
from inference.operations.checks.evaluating import Candidate
from inference.operations.ingest.staging import Stage, Staged, external_data, staging
from inference.operations.lookups import find_version
from inference.operations.names import find_retired
from inference.operations.presets import delete_preset, save_preset
from inference.operations.versions import add_version, check_upload
from inference.schema.options import OwnOptions
from inference.tuning.search import Forms
from inference.tuning.trials import ORIGINAL, Trial
from inference.wording import quote
from models_app import store
from models_app.models import LONGEST_NAME, Origin, Preset, Scope, Version


def check_label_is_free(actor: Caller, version: Version, label: str) -> None:
    name = version.model.name
    check_upload(actor, name, label, None)
    if find_version(name, label) or find_retired(name, label):
        raise Conflict(f"the version {quote(label)} already exists, or has existed")


def needs_preset(trial: Trial) -> bool:
    """Threads can be among a session's own options, but a batch size cannot."""
    return "max_batch_size" in trial.changes


def save_trial(
    actor: Caller,
    version: Version,
    trial: Trial,
    forms: Forms,
    label: str,
    preset: Preset | None = None,
) -> Version:
    """It keeps `version`'s other files and settings. A `preset` has the trial's changes already."""
    check_label_is_free(actor, version, label)
    if not trial.figures:
        raise Conflict(f"the trial {quote(str(trial))} has no figures, and so cannot be saved")
    if not trial.is_change:
        raise BadRequest(f"that trial is {version} as it is; choose another")
    makes_preset = needs_preset(trial) and not preset
    if makes_preset:
        with blaming("a batch size is saved in a new preset"):
            actor.require(Scope.MANAGE)
            actor.require_all_models("adding a preset")
    served = Candidate.of(version)
    with staging() as stage:
        _stage_files(stage, version, None if trial.form == ORIGINAL else forms.path(trial.form))
        staged = Staged(stage.finish(), Origin.UPLOAD, version.stated)
        if makes_preset:
            preset = _add_preset(actor, served, trial, label)
        chosen, own = preset or served.preset, _own_options(served, trial)
        name, preset_name = version.model.name, chosen.name if chosen else None
        try:
            added, _ = add_version(
                actor, name, label, staged, preset_name, own=own, may_be_first=False
            )
        except ServerError:
            if makes_preset and preset:
                with suppress(ServerError):
                    delete_preset(actor, preset.name)
            raise
    record(actor, "optimise version", added, {"version": version.label}, trial.to_json())
    return added


def _stage_files(stage: Stage, version: Version, rewritten: Path | None) -> None:
    """Every file keeps its place, since tokenizers and labels are found by it."""
    files = {name: store.local_path(version.digest, name) for name in version.files}
    if rewritten:
        beside = PurePosixPath(version.entry).parent
        for name in external_data(files[version.entry]):
            files.pop(str(beside / name), None)
        weights = (path for path in rewritten.parent.iterdir() if path != rewritten)
        files |= {version.entry: rewritten, **{str(beside / path.name): path for path in weights}}
    for name, path in files.items():
        # Another model in the folder was never served, and might now be taken for the one meant.
        if name == version.entry or not name.lower().endswith(".onnx"):
            stage.add_file(name, path, None)


def _own_options(served: Candidate, trial: Trial) -> OwnOptions:
    own = served.own.copy()
    own.pop("preset", None)
    own.pop("path", None)
    if not served.preset:  # It runs on the CPU, where the default preset might choose a GPU.
        own.setdefault("cuda", False)
    if "session_options" in own:  # The new version would write its graph over the original's.
        own["session_options"] = kept = dict(own["session_options"])
        kept.pop("optimized_model_filepath", None)
    if threads := trial.changes.get("session_options"):
        own["session_options"] = {**own.get("session_options", {}), **threads}
    return own


def _add_preset(actor: Caller, served: Candidate, trial: Trial, label: str) -> Preset:
    name = f"{served.model.name}-{label}"[-LONGEST_NAME:].lstrip(".")
    options = {**(served.preset.options if served.preset else {}), **trial.changes}
    return save_preset(actor, name, f"Tuned for {served}.", options, replace=False)[0]
