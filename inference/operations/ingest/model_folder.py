"""The model folder, laid out as onnxruntime-server or Triton would read it."""

import io
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.conf import settings

from inference.catalogue.callers import Caller
from inference.errors import BadRequest
from inference.operations.ingest import triton_config
from inference.operations.ingest.sources import LONGEST_FILE_NAME
from inference.operations.ingest.staging import MODEL_FILE, Stage
from inference.tasks.files import LABELS
from inference.wording import quote
from models_app.models import LATEST, NAME


def bounds(actor: Caller) -> Path | None:
    """Returns the folder that links must stay in."""
    return None if actor.is_operator else Path(settings.MODEL_DIR)


def models() -> list[str]:
    return sorted(
        path.name for path in settings.MODEL_DIR.glob("*/") if re.fullmatch(NAME, path.name)
    )


def config(name: str) -> Any:
    return triton_config.read(settings.MODEL_DIR / name / triton_config.FILE)


def has_config(name: str) -> bool:
    return Path(settings.MODEL_DIR, name, triton_config.FILE).is_file()


def labels(name: str, chosen: Any) -> list[str]:
    """Returns a model's versions, in numeric order where they are numbers."""
    found = {path.name.removesuffix(".onnx") for path in Path(settings.MODEL_DIR, name).glob("*")}
    valid = (label for label in found if re.fullmatch(NAME, label) and label != LATEST)
    present = (label for label in valid if _model_file(name, label, chosen))
    return sorted(present, key=lambda label: (label.isdecimal() and int(label), label))


def gather(actor: Caller, stage: Stage, name: str, label: str, override: Any = None) -> bool:
    """Stages a version with its model's config and labels. Returns False if the folder lacks it."""
    chosen = config(name) if override is None else override
    path = _model_file(name, label, chosen)
    if path is None:
        return False
    stage.add_path(path, bounds(actor))
    folder = Path(settings.MODEL_DIR, name)
    for file in (LABELS, *triton_config.label_files(chosen).values()):
        if file not in stage and os.path.isfile(folder / file):  # noqa: PTH113 (never raises)
            stage.add_file(file, folder / file, bounds(actor))
    # Only what we use of the config is staged, so that the rest does not change the digest.
    with suppress(BadRequest):  # An override may stand in for a file that cannot be read.
        stage.ignored += triton_config.ignored_in_file(folder / triton_config.FILE)
    if chosen.ListFields():
        if triton_config.FILE in stage:
            stage.ignored.append(f"{label}/{triton_config.FILE}")
        stage.discard(triton_config.FILE)
        stage.add(triton_config.FILE, io.BytesIO(triton_config.as_file(chosen)))
    return True


def _model_file(name: str, label: str, chosen: Any) -> Path | None:
    folder = Path(settings.MODEL_DIR, name)
    file = chosen.default_model_filename or MODEL_FILE
    if not re.fullmatch(NAME, file) or len(file) > LONGEST_FILE_NAME:
        raise BadRequest(f"default_model_filename {quote(file)} is not a plain file name")
    # Triton also takes a folder of that name, for a model with external data.
    candidates = (
        folder / label / file,
        folder / label / file / MODEL_FILE,
        folder / f"{label}.onnx",
    )
    return next((path for path in candidates if path.is_file()), None)
