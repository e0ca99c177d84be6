"""sentence-transformers' Dense modules, each a linear layer that follows the pooling."""

import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypedDict

import ml_dtypes
import numpy as np
import safetensors

from inference.errors import BadRequest, blaming
from inference.schema.element_types import Array
from inference.schema.option_kinds import Whole
from inference.system.child import call_in_child
from inference.system.lfs import refuse_pointer
from inference.tasks import files
from inference.tasks.files import Folder
from inference.wording import quote, quote_all

WEIGHT, BIAS, RESIDUAL = "linear.weight", "linear.bias", "residual.weight"
CONFIG_KEYS = {"in_features", "out_features", "bias", "activation_function", "use_residual"}
FLOATS = {"F64": np.float64, "F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}
CHECK_SECONDS, CHECK_MEMORY = 60, 2 * 2**30
_erf = np.vectorize(math.erf, [np.float32])
# By the names of PyTorch's classes.
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "Identity": lambda rows: rows,
    "Tanh": np.tanh,
    "ReLU": lambda rows: np.maximum(rows, 0),
    "GELU": lambda rows: rows * (1 + _erf(rows / math.sqrt(2))) / 2,
    "Sigmoid": lambda rows: (1 + np.tanh(rows / 2)) / 2,
    "SiLU": lambda rows: rows * (1 + np.tanh(rows / 2)) / 2,
}


class Dense(TypedDict):
    """One module, as it is stored."""

    weights: str  # the path of their file
    activation: str
    residual: bool  # Its input is added to its output.
    inputs: int
    outputs: int


def read_module(folder: Folder, path: str, config: Mapping[str, Any]) -> Dense:
    """Checks a module's weights against its config. `path` is the module's folder."""
    name = f"{path}/{files.MODULE_WEIGHTS}"
    weights = folder.find(name)
    if not config or not weights:
        raise BadRequest(
            f"its module 'Dense' needs {files.CONFIG} and {files.MODULE_WEIGHTS} in {quote(path)}. "
            "Weights that are pickled, as pytorch_model.bin is, are never read"
        )
    with blaming(quote(f"{path}/{files.CONFIG}")):
        inputs, outputs = (
            Whole(lowest=1).clean(config.get(key), key) for key in ("in_features", "out_features")
        )
        activation = _activation(str(config.get("activation_function", "torch.nn.Tanh")))
    residual, expected = bool(config.get("use_residual")), {WEIGHT: [outputs, inputs]}
    if config.get("bias", True):
        expected[BIAS] = [outputs]
    if residual and inputs != outputs:
        expected[RESIDUAL] = [outputs, inputs]
    refuse_pointer(folder.root / weights, name)
    with blaming(quote(name)):
        arguments = {"path": str(folder.root / weights), "expected": expected}
        call_in_child(f"{__name__}:check_weights", arguments, CHECK_SECONDS, CHECK_MEMORY)
    return Dense(
        weights=weights, activation=activation, residual=residual, inputs=inputs, outputs=outputs
    )


def _activation(named: str) -> str:
    activation = named.rpartition(".")[2]
    if not named.startswith("torch.nn.") or activation not in ACTIVATIONS:
        raise BadRequest(
            f"activation_function: {quote(named)} is not implemented, only PyTorch's "
            + ", ".join(ACTIVATIONS)
        )
    return activation


def check_weights(path: str, expected: Mapping[str, list[int]]) -> Iterator[dict[str, object]]:
    """Runs in a child process."""
    try:
        shapes = {name: list(array.shape) for name, array in load_weights(Path(path)).items()}
    except safetensors.SafetensorError as error:
        raise BadRequest(f"it cannot be read: {error}") from None
    if shapes != expected:
        found = quote_all(f"{name} {shape}" for name, shape in shapes.items()) or "none"
        raise BadRequest(f"its config calls for the tensors {expected}, and it has {found}")
    yield {}


def load_weights(path: Path) -> dict[str, Array]:
    """The library's own reader for NumPy does not know bfloat16."""
    loaded = {}
    for name, tensor in safetensors.deserialize(path.read_bytes()):  # type: ignore[no-untyped-call]
        if tensor["dtype"] not in FLOATS:
            raise BadRequest(f"{quote(name)} is of {tensor['dtype']}, and not of floats")
        values = np.frombuffer(tensor["data"], FLOATS[tensor["dtype"]])
        loaded[name] = values.astype(np.float32).reshape(tensor["shape"])
    return loaded


def apply(module: Dense, weights: Mapping[str, Array], rows: Array) -> Array:
    check_width(module, rows.shape[1])
    result = ACTIVATIONS[module["activation"]](_times(rows, weights[WEIGHT]) + weights.get(BIAS, 0))
    if module["residual"]:
        result += _times(rows, weights[RESIDUAL]) if RESIDUAL in weights else rows
    return result


def check_width(module: Dense, width: int) -> None:
    if width != module["inputs"]:
        raise BadRequest(
            f"{quote(module['weights'])} takes vectors of {module['inputs']} values, and would be "
            f"given {width}"
        )


def _times(rows: Array, matrix: Array) -> Array:
    # The operator @ would start BLAS's own threads, and the workers have the CPUs between them.
    return np.asarray(np.einsum("ni,oi->no", rows, matrix))
