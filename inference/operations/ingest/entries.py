"""Chooses the file that is the model, among those of a version."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from inference.errors import BadRequest
from inference.system import lfs
from inference.tasks.files import MLMODEL
from inference.wording import quote, quote_all


def real_entry(paths: Mapping[str, Path], preferred: str) -> str:
    """In a clone, the models that were not wanted may have been left as Git LFS pointers."""
    try:
        entry = choose_entry(list(paths), preferred)
    except BadRequest:
        models = _models_among(paths)
        real = [name for name in models if not lfs.is_pointer(paths[name])]
        if real == models:
            raise
        entry = choose_entry(real, preferred) if real else models[0]
    lfs.refuse_pointer(paths[entry], entry)
    return entry


def _models_among(names: Iterable[str]) -> list[str]:
    return [name for name in names if name.lower().endswith(".onnx")]


def choose_entry(names: list[str], preferred: str) -> str:
    models = _models_among(names)
    if len(models) == 1 or len(names) == 1:
        return (models or names)[0]
    if preferred in names:
        return preferred
    named = [name for name in names if name.endswith(f"/{preferred}")]
    if len(named) == 1:
        return named[0]
    if models:
        advice = "Add one at a time" if named else f"Leave one, or name one {quote(preferred)}"
        raise BadRequest(f"there are several models: {quote_all(sorted(models))}. {advice}")
    if MLMODEL in names:
        raise BadRequest(
            "this is an MLflow model with no .onnx file, and its pickles and code cannot be run "
            "here. Convert the model to ONNX, and save that with mlflow.onnx.save_model"
        )
    listed = quote_all(sorted(names))
    raise BadRequest(f"there is no .onnx file among {listed}" if names else "there are no files")
