"""Reads MLmodel, the file in which MLflow describes a saved model."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

import yaml

from inference.errors import BadRequest
from inference.tasks.files import MLMODEL, Folder, ignored_in, read_text
from inference.wording import quote, shorten

LARGEST_FILE = 2 * 2**20
MOST_EVENTS, DEEPEST = 20_000, 32  # A signature is one string, however many columns it has.
# These make only strings, lists and dicts, and do not expand merge keys.
LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
USUAL_PROVIDERS = ["CUDAExecutionProvider", "CPUExecutionProvider"]  # MLflow's default
NULLS = ("", "null", "~")


@dataclass(frozen=True)
class MlModel:
    # What its signature describes, which decides the form of MLflow's reply.
    signature: Literal["columns", "tensors", ""] = ""
    columns: list[str] = field(default_factory=list)  # empty unless each has a name
    types: list[str] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)


def read(folder: Folder) -> MlModel:
    """Returns an empty one if there is no such file."""
    place = folder.find(MLMODEL)
    if not place:
        return MlModel()
    try:
        document = _parse(read_text(folder.root / place, LARGEST_FILE))
    except (yaml.YAMLError, ValueError) as error:
        reason = shorten(" ".join(str(error).split()), 200)
        raise BadRequest(f"{quote(MLMODEL)} is not valid YAML: {reason!r}") from None
    if not isinstance(document, dict):
        raise BadRequest(f"{quote(MLMODEL)} must hold a mapping")
    specs, ignored = _inputs(_part(document, "signature")), _ignored(document)
    if not specs:
        return MlModel(ignored=ignored)
    if any(spec.get("type") == "tensor" for spec in specs):
        return MlModel("tensors", ignored=ignored)
    # A frame that was made from an array has the numbers 0, 1 and so on in place of names.
    names = [spec.get("name") for spec in specs]
    is_named = None not in names and names != list(range(len(names)))
    types = [str(spec.get("type")) for spec in specs]
    return MlModel("columns", list(map(str, names)) if is_named else [], types, ignored)


def ignored_by(folder: Folder) -> list[str]:
    """Returns entries for a version's `ignored`. A damaged file is no reason to refuse a model."""
    try:
        return read(folder).ignored
    except BadRequest:
        return [MLMODEL]


def _parse(text: str) -> Any:
    """Measures the text first, as the loader recurses in C and is slow on deep nesting."""
    depth = 0
    for count, event in enumerate(yaml.parse(text, LOADER)):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > DEEPEST or count > MOST_EVENTS:
            raise BadRequest(
                f"{quote(MLMODEL)} is nested over {DEEPEST} deep, or has over {MOST_EVENTS} parts"
            )
    return yaml.load(text, LOADER)


def _part(document: dict[str, Any], key: str) -> dict[str, Any]:
    part = document.get(key)
    return part if isinstance(part, dict) else {}


def _inputs(signature: dict[str, Any]) -> list[dict[str, Any]]:
    """MLflow writes them as JSON, within a string."""
    text = signature.get("inputs", "")
    try:
        specs = [] if text in NULLS else json.loads(text)
    except ValueError, TypeError, RecursionError:
        specs = None
    if not isinstance(specs, list) or not all(isinstance(spec, dict) for spec in specs):
        raise BadRequest(f"{quote(MLMODEL)}: signature.inputs must be JSON for an array of objects")
    return specs


def _ignored(document: dict[str, Any]) -> list[str]:
    """A preset says how a model is run, and an ONNX model takes no parameters."""
    flavor = _part(_part(document, "flavors"), "onnx")
    keys = [f"onnx_session_options.{key}" for key in _part(flavor, "onnx_session_options")]
    if flavor.get("providers", "") not in (USUAL_PROVIDERS, *NULLS):
        keys.append("providers")
    if _part(document, "signature").get("params", "") not in NULLS:
        keys.append("signature.params")
    return ignored_in(MLMODEL, keys)
