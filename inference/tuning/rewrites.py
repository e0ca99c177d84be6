"""Rewrites a model with ONNX Runtime's own tools. Each runs in a child process."""

import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from onnxruntime import quantization
from onnxruntime.transformers.optimizer import optimize_model

from inference.errors import LoadFailed

Done = Iterator[dict[str, Any]]


def fuse(source: str, target: str, inputs: str, external: bool) -> Done:
    """Merges a transformer's attention, normalisation and GELU into single operators."""
    model = optimize_model(source, model_type="bert", opt_level=0)
    if not any(model.get_fused_operator_statistics().values()):
        raise LoadFailed("it has nothing to fuse")
    model.save_model_to_file(target, use_external_data_format=external)
    yield {}


def quantise_weights(source: str, target: str, inputs: str, external: bool) -> Done:
    """Makes the matrix products int8, with the activations scaled anew in each run."""
    quantization.quantize_dynamic(
        source,
        target,
        op_types_to_quantize=["MatMul", "Attention", "LSTM"],
        per_channel=True,
        # Without VNNI, a CPU's 8-bit products saturate, and the model may be served on any CPU.
        reduce_range=True,
        use_external_data_format=external,
        # Fused operators have no inferred type; 1 is float.
        extra_options={"DefaultTensorType": 1},
    )
    yield {}


def quantise_calibrated(source: str, target: str, inputs: str, external: bool) -> Done:
    """Makes the convolutions int8, with the activations' ranges taken from the user's inputs."""

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        requests = iter(pickle.loads(Path(inputs).read_bytes()))  # written by our parent

        def get_next(self) -> Any:
            return next(self.requests, None)

    prepared = str(Path(inputs).with_name("prepared.onnx"))
    quantization.quant_pre_process(
        source, prepared, skip_symbolic_shape=True, save_as_external_data=external
    )
    quantization.quantize_static(
        prepared,
        target,
        Reader(),
        per_channel=True,
        reduce_range=True,
        activation_type=quantization.QuantType.QUInt8,
        use_external_data_format=external,
    )
    yield {}
