"""The model folder, laid out as onnxruntime-server or Triton would read it."""

import hashlib
import io
import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from django.conf import settings

from inference.catalogue.callers import Caller
from inference.errors import BadRequest
from inference.operations.ingest import triton_config
from inference.operations.ingest.sources import LONGEST_FILE_NAME
from inference.operations.ingest.staging import MODEL_FILE, Stage
from inference.schema.triton.fields import is_ensemble
from inference.tasks.files import LABELS, read_text
from inference.wording import quote
from models_app.models import LATEST, NAME, NAME_RULE

WHY_MISNAMED = f"a model's name may have only {NAME_RULE}"
MOST_ENTRIES = 100_000  # Links may make a folder endless.


def bounds(actor: Caller) -> Path | None:
    """Returns the folder that links must stay in."""
    return None if actor.is_operator else Path(settings.MODEL_DIR)


def models() -> list[str]:
    return sorted(
        path.name for path in settings.MODEL_DIR.glob("*/") if re.fullmatch(NAME, path.name)
    )


def misnamed() -> list[str]:
    """Returns the folders that hold a model, and whose names no model can have."""
    folders = (path for path in settings.MODEL_DIR.glob("[!.]*/") if not has(path.name))
    return sorted(
        path.name
        for path in folders
        if os.path.isfile(path / triton_config.FILE) or any(path.glob("*/*.onnx"))  # noqa: PTH113
    )


def config(name: str) -> Any:
    return triton_config.read(settings.MODEL_DIR / name / triton_config.FILE)


def has(name: str) -> bool:
    return bool(re.fullmatch(NAME, name)) and Path(settings.MODEL_DIR, name).is_dir()


def has_config(name: str) -> bool:
    return Path(settings.MODEL_DIR, name, triton_config.FILE).is_file()


def config_text(name: str) -> str:
    path = Path(settings.MODEL_DIR, name, triton_config.FILE)
    return read_text(path) if path.is_file() else ""


def numbered_folders(name: str) -> list[str]:
    """Returns what Triton takes for a model's versions, whatever they hold."""
    found = (path.name for path in Path(settings.MODEL_DIR, name).glob("*/"))
    return sorted((label for label in found if re.fullmatch("[0-9]{1,19}", label)), key=int)


def labels(name: str, chosen: Any) -> list[str]:
    """Returns a model's versions, in numeric order where they are numbers."""
    if is_ensemble(chosen):
        # Git and object stores drop the empty folder that Triton needs.
        return numbered_folders(name) or ["1"]
    found = {path.name.removesuffix(".onnx") for path in Path(settings.MODEL_DIR, name).glob("*")}
    valid = (label for label in found if re.fullmatch(NAME, label) and label != LATEST)
    present = (label for label in valid if _model_file(name, label, chosen))
    return sorted(present, key=lambda label: (label.isdecimal() and int(label), label))


def gather(actor: Caller, stage: Stage, name: str, label: str, override: str | None = None) -> bool:
    """Stages a version with its model's config, and the files that this names.

    Returns False if the folder lacks it. `override` is the text of a config to use in its place.
    """
    text = config_text(name) if override is None else override
    chosen = triton_config.parse(text)
    if is_ensemble(chosen):
        if label not in labels(name, chosen):
            return False
    elif path := _model_file(name, label, chosen):
        stage.add_path(path, bounds(actor))
    else:
        return False
    folder = Path(settings.MODEL_DIR, name)
    for file in (LABELS, *triton_config.named_files(chosen)):
        if file not in stage and os.path.isfile(folder / file):  # noqa: PTH113 (never raises)
            stage.add_file(file, folder / file, bounds(actor))
    if text.strip():
        if triton_config.FILE in stage:
            stage.ignored.append(f"{label}/{triton_config.FILE}")
        stage.discard(triton_config.FILE)
        if override is None:
            stage.add_file(triton_config.FILE, folder / triton_config.FILE, bounds(actor))
        else:
            stage.add(triton_config.FILE, io.BytesIO(text.encode()))
    return True


def fingerprint(name: str) -> str:
    """Returns what changes whenever one of a model's files does. It reads none of them."""
    checksum = hashlib.sha256()
    for path in islice(_entries(Path(settings.MODEL_DIR, name)), MOST_ENTRIES):
        checksum.update(os.fsencode(path))
        with suppress(OSError):
            if stat.S_ISREG((found := path.stat()).st_mode):
                checksum.update(f"{found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}".encode())
    return checksum.hexdigest()


def _entries(root: Path) -> Iterator[Path]:
    for folder, folders, files in root.walk(follow_symlinks=True):
        folders[:] = sorted(each for each in folders if not each.startswith("."))
        yield from (folder / each for each in (*folders, *sorted(files)) if each[0] != ".")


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
