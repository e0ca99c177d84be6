"""Rewrites a model with ONNX Runtime's own tools. Only a child process imports this.

Each rewrite gives the same model from the same source and ranges, on any CPU. So no rewritten file
needs to be kept: the one that a user chooses is made again.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization
from onnxruntime.quantization import calibrate, quant_utils
from onnxruntime.quantization.qdq_quantizer import QDQQuantizer
from onnxruntime.quantization.registry import QDQRegistry, QLinearOpsRegistry

from inference.errors import LoadFailed
from inference.schema.signature import Tensors
from inference.tuning.trials import Ranges

PER_CHANNEL_OPSET = 13  # Before it, DequantizeLinear has no `axis`, and the model would not load.
PRODUCTS = ["MatMul", "Gemm"]
# The rarest values are clipped, as they would leave few of the 256 steps for all the others.
PERCENTILE = 99.999
# Without VNNI, a CPU's 8-bit products saturate, and the model may be served on any CPU.
REDUCE_RANGE = True


@dataclass(frozen=True)
class Rewrite:
    source: Path
    target: Path  # Its weights go beside it, if they are `external`.
    scratch: Path
    external: bool = False
    ranges: Ranges = field(default_factory=dict)


def fuse(job: Rewrite) -> None:
    """Merges a transformer's attention, normalisation and GELU into single operators."""
    from onnxruntime.transformers.optimizer import optimize_model  # It takes a while to import.

    model = optimize_model(str(job.source), model_type="bert", opt_level=0)
    if not any(model.get_fused_operator_statistics().values()):
        raise LoadFailed("it has nothing to fuse")
    model.save_model_to_file(str(job.target), use_external_data_format=job.external)


def quantise_dynamic(job: Rewrite) -> None:
    """Makes the matrix products int8, with the activations scaled anew in each run."""
    model = onnx.load(job.source)
    quantization.quantize_dynamic(
        # Given a path, it would write a file beside that, in the store.
        _saved(model, job.scratch / "source.onnx", job.external),
        job.target,
        op_types_to_quantize=["MatMul", "Attention", "LSTM"],
        per_channel=True,
        reduce_range=REDUCE_RANGE,
        use_external_data_format=job.external,
        # Fused operators have no inferred type; 1 is float.
        extra_options={"DefaultTensorType": 1},
    )
    _require(job.target, {"DynamicQuantizeLinear", "DynamicQuantizeLSTM"}, model)


def quantise_weights(job: Rewrite) -> None:
    """Packs the matrices in 8 bits. Each row of activations gets its own scales, in each run."""
    from onnxruntime.quantization import matmul_nbits_quantizer as nbits

    # Level 4 multiplies in int8. The others would turn the weights back into floats.
    config = nbits.DefaultWeightOnlyQuantConfig(128, is_symmetric=True, accuracy_level=4, bits=8)
    quantiser = nbits.MatMulNBitsQuantizer(str(job.source), bits=8, algo_config=config)
    quantiser.process()
    _saved(quantiser.model.model, job.target, job.external)
    _require(job.target, {"MatMulNBits"}, onnx.load(job.source, load_external_data=False))


def find_ranges(job: Rewrite, feeds: Iterable[Tensors]) -> Ranges:
    """Runs the model on `feeds`, and returns the ranges that `quantise_static` needs."""
    prepared = _prepare(job)
    calibrator = calibrate.create_calibrator(
        prepared,
        _static_operators(onnx.load(prepared, load_external_data=False)),
        str(job.scratch / "augmented.onnx"),
        calibrate.CalibrationMethod.Percentile,
        job.external,
        extra_options={"percentile": PERCENTILE, "symmetric": True},
    )
    for feed in feeds:  # One at a time, as it holds every tensor of all the runs that it is given.
        calibrator.collect_data(_OneFeed(feed))
    found = calibrator.compute_data()
    return {name: [float(end) for end in found[name].range_value] for name in found}


def quantise_static(job: Rewrite) -> None:
    """Makes the convolutions, or else the matrix products, int8 with fixed ranges."""
    model = quant_utils.load_model_with_shape_infer(_prepare(job))
    operators = _static_operators(model)
    ranges = {name: tuple(np.float32(end) for end in ends) for name, ends in job.ranges.items()}
    quantiser = QDQQuantizer(
        model,
        per_channel=True,
        reduce_range=REDUCE_RANGE,
        weight_qType=quantization.QuantType.QInt8,
        activation_qType=quantization.QuantType.QUInt8,
        tensors_range=calibrate.TensorsData(calibrate.CalibrationMethod.MinMax, ranges),
        nodes_to_quantize=[],
        nodes_to_exclude=_products_without_weights(model),
        op_types_to_quantize=operators,
        extra_options={
            # A dead channel would get so small a scale that its bias overflowed.
            "MinimumRealRange": 1e-4,
            # Scores and embeddings stay floats: with 256 steps, the top classes would often tie.
            "OpTypesToExcludeOutputQuantization": PRODUCTS,
            # A transformer's residual connections read the same tensors, and must get floats.
            "DedicatedQDQPair": operators == PRODUCTS,
        },
    )
    _saved(quantiser.quantize_model(), job.target, job.external)
    _require(job.target, {"QuantizeLinear"}, onnx.load(job.source, load_external_data=False))


def _static_operators(model: onnx.ModelProto) -> list[str]:
    """A convolutional network stays in int8 between its layers. A transformer would not bear it."""
    operators = {node.op_type for node in model.graph.node}
    if "Conv" not in operators or {"Softmax", "MatMul"} <= operators:
        return PRODUCTS
    return sorted({*QLinearOpsRegistry, *QDQRegistry} - {"Softmax"})


def _products_without_weights(model: onnx.ModelProto) -> list[str]:
    """Returns the names of attention's own products, which lose much in int8 and gain little."""
    weights = {each.name for each in model.graph.initializer}
    for number, node in enumerate(model.graph.node):
        node.name = node.name or f"{node.op_type}-{number}"
    products = (node for node in model.graph.node if node.op_type == "MatMul")
    return [node.name for node in products if node.input[1] not in weights]


def _prepare(job: Rewrite) -> Path:
    """Returns a copy with its constants and its batch normalisations folded."""
    prepared = job.scratch / "prepared.onnx"
    if not prepared.exists():
        source, model = job.source, onnx.load(job.source, load_external_data=False)
        opset = max(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
        if opset < PER_CHANNEL_OPSET:
            model = onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
            onnx.load_external_data_for_model(model, str(source.parent))
            source = _saved(model, job.scratch / "converted.onnx", job.external)
        quantization.quant_pre_process(
            source, prepared, skip_symbolic_shape=True, save_as_external_data=job.external
        )
    return prepared


def _saved(model: onnx.ModelProto, path: Path, external: bool) -> Path:
    onnx.save(model, path, save_as_external_data=external, location=f"{path.name}.data")
    return path


def _require(rewritten: Path, operators: set[str], source: onnx.ModelProto) -> None:
    """The tools pass over what they cannot handle in silence, even if that is everything."""

    def count(model: onnx.ModelProto) -> int:
        return sum(node.op_type in operators for node in model.graph.node)

    if count(onnx.load(rewritten, load_external_data=False)) <= count(source):
        raise LoadFailed("it has no float weights that can be quantised so")


class _OneFeed(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, feed: Tensors) -> None:
        self._left = [feed]

    def get_next(self) -> Tensors | None:
        return self._left.pop() if self._left else None
