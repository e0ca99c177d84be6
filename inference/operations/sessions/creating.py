"""The sessions API's create: serves a stored version, a file in the model folder, or sent bytes."""

from contextlib import ExitStack
from typing import Any

from inference.catalogue.callers import Caller
from inference.errors import NotFound
from inference.operations.ingest import confinement, model_folder
from inference.operations.ingest.staging import MODEL_FILE, Readable, Staged, staging
from inference.operations.lookups import check_label, check_name, find_version, get_preset
from inference.operations.sessions.checking import check_servable
from inference.operations.sessions.serving import Serving
from inference.schema.options import clean_request_options
from inference.wording import quote
from models_app.models import Origin, Scope, Version


def create_session(
    actor: Caller,
    name: str,
    label: str,
    option: Any,
    posted: Readable | None = None,
    exist_ok: bool = False,
) -> Version:
    with ExitStack() as stack:
        return stage_session(stack, actor, name, label, option, posted, exist_ok).carry_out()[0]


def stage_session(
    stack: ExitStack,
    actor: Caller,
    name: str,
    label: str,
    option: Any,
    posted: Readable | None = None,
    exist_ok: bool = False,
) -> Serving:
    """Gathers the files, which last until `stack` is closed."""
    actor.require(Scope.MANAGE, name)
    check_name(name, "a model's name")
    check_label(label, nested=True)
    own = clean_request_options(option)
    confinement.check_options(actor, own, kept={})
    preset = get_preset(own["preset"]) if "preset" in own else None
    check_servable(name, label, None, exist_ok)
    stage = stack.enter_context(staging())
    origin = Origin.FOLDER
    if posted:
        origin = Origin.POSTED
        stage.add(MODEL_FILE, posted)
    elif "path" in own:
        origin = Origin.PATH
        stage.add_path(confinement.model_file(actor, own["path"]), model_folder.bounds(actor))
    else:
        known = find_version(name, label)
        is_registered = known and known.origin in (Origin.UPLOAD, Origin.COMMAND)
        is_found = is_registered or model_folder.gather(actor, stage, name, label)
        # What was sent has no other copy. What came from the folder must still be there.
        if not is_found and not (known and known.origin == Origin.POSTED):
            raise NotFound(
                f"{quote(name)} has no uploaded version {quote(label)}, and the model folder "
                f"has no {name}/{label}/{MODEL_FILE} or {name}/{label}.onnx"
            )
    staged = Staged(stage.finish(), origin) if len(stage) else None
    return Serving(actor, name, label, preset, own, staged, exist_ok)
