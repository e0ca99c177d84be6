"""Decides whether merging requests could change a model's answers. Runs in a child process."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import helper

from inference.engine.inspection import all_nodes
from inference.engine.merging import join, scales_by_the_batch, split
from inference.engine.options import overlay
from inference.engine.probes import make_inputs, same
from inference.engine.runner import Runner
from inference.engine.runtime import open_session
from inference.engine.signature import Signature
from inference.engine.spec import ModelSpec
from inference.wording import quote

PROBE_ROWS = (1, 3, 2)
# Matrix kernels sum in an order that depends on the number of rows.
ROUNDING = 1e-4

RANDOM = {
    *("Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform"),
    *("RandomUniformLike", "Sampling"),
}
CONTROL_FLOW = {"If", "Loop", "Scan", "SequenceMap"}
DATA_DEPENDENT_SIZE = {"Compress", "NonMaxSuppression", "NonZero", "StringNormalizer", "Unique"}
KNOWN_DOMAINS = {"", "ai.onnx", "ai.onnx.ml", "com.microsoft"}
# Operators that keep their input's shape while mixing values along an axis, and the default axis.
ALONG_ONE_AXIS = {"Hardmax": -1, "LogSoftmax": -1, "LpNormalization": -1, "Softmax": -1, "TopK": -1}
FROM_AN_AXIS_ON = {
    "LayerNormalization": -1,
    "RMSNormalization": -1,
    "SimplifiedLayerNormalization": -1,
    "InstanceNormalization": 2,
    "GroupNormalization": 1,
    "LRN": 1,
}


def obstacle(
    model: onnx.ModelProto, spec: ModelSpec, signature: Signature, runner: Runner, size: int
) -> str:
    """Why this model must be served unmerged, or "" if nothing says so."""
    return (
        _in_signature(signature)
        or _in_operators(model)
        or _in_data_flow(model, spec, signature, size)
        or _in_answers(signature, runner, size)
    )


def _in_signature(signature: Signature) -> str:
    if not signature.required_inputs:
        return "it has no required input"
    for port in (*signature.inputs.values(), *signature.outputs.values()):
        is_output = port.name in signature.outputs
        by_row = port.container == "sequence of maps" or (
            port.container == "tensor" and port.shape is None
        )
        if port.optional or (port.required and not (port.has_batch_axis or (is_output and by_row))):
            return f"{quote(port.name)} ({port.describe()}) has no dynamic first axis to merge on"
    return ""


def _in_operators(model: onnx.ModelProto) -> str:
    for node in all_nodes(model):
        operator = node.op_type
        if operator in RANDOM or (operator == "Dropout" and len(node.input) > 2):
            return f"it draws random numbers ({operator})"
        if scales_by_the_batch(operator):
            return f"it is dynamically quantised ({operator}), which scales by the whole batch"
        if operator in CONTROL_FLOW | DATA_DEPENDENT_SIZE or node.domain not in KNOWN_DOMAINS:
            return f"what {quote(operator)} does with a batch cannot be checked"
    return ""


def _in_data_flow(model: onnx.ModelProto, spec: ModelSpec, signature: Signature, size: int) -> str:
    """Follow the batch axis through the graph, by seeing which axes grow with the rows.

    This finds mixing that made-up inputs would not set off, such as scaling by the batch's
    maximum only when that is above a thousand.
    """
    nodes = list(_nodes_on_request_data(model, signature))
    small, large = _trace(model, spec, signature, size)
    grown = {
        name: [axis for axis, length in enumerate(value.shape) if length != large[name].shape[axis]]
        for name, value in small.items()
        if isinstance(value, np.ndarray) and value.ndim == large[name].ndim
    }
    for node in nodes:
        for name in filter(grown.__contains__, node.output):
            axes = grown[name]
            if len(axes) != 1 or small[name].shape[axes[0]] * 3 != large[name].shape[axes[0]] * 2:
                return f"it reduces over the batch axis, or combines rows ({node.op_type})"
        if node.input[0] in grown:
            rank = max(small[node.input[0]].ndim, 1)
            mixed = {axis % rank for axis in _mixed_axes(node, rank, small)}
            if mixed.intersection(grown[node.input[0]]):
                return f"it normalises or accumulates over the batch axis ({node.op_type})"
    return ""


def _nodes_on_request_data(
    model: onnx.ModelProto, signature: Signature
) -> Iterator[onnx.NodeProto]:
    reached = set(signature.required_inputs)
    pending = [node for node in model.graph.node if node.op_type not in ("Shape", "Size")]
    while ready := [node for node in pending if reached.intersection(node.input)]:
        pending = [node for node in pending if not reached.intersection(node.input)]
        reached.update(name for node in ready for name in node.output if name)
        yield from ready


def _trace(
    model: onnx.ModelProto, spec: ModelSpec, signature: Signature, size: int
) -> list[dict[str, Any]]:
    """Every value in the graph, for two rows and for three."""
    traced = onnx.ModelProto()
    traced.CopyFrom(model)
    used = {name for node in model.graph.node for name in node.input}
    names = [name for node in model.graph.node for name in node.output if name and name in used]
    traced.graph.output.extend(
        helper.make_empty_tensor_value_info(name) for name in names if name not in signature.outputs
    )
    names = [value.name for value in traced.graph.output]
    folder = {"session.model_external_initializers_file_folder_path": str(spec.path.parent)}
    unoptimised = {"graph_optimization_level": "disable", "config_entries": folder}
    options = overlay(
        {"extensions": spec.options.get("extensions", [])}, {"session_options": unoptimised}
    )
    session = open_session(traced.SerializeToString(), options, spec.gpu, 1)
    constants = {
        each.name: onnx.numpy_helper.to_array(each, str(spec.path.parent))
        for each in model.graph.initializer
        if np.prod(each.dims) == 1
    }
    feeds = [make_inputs(signature, rows, size) for rows in (2, 3)]
    return [
        constants | feed | dict(zip(names, session.run(names, feed), strict=True)) for feed in feeds
    ]


def _mixed_axes(node: onnx.NodeProto, rank: int, values: dict[str, Any]) -> list[int]:
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    operator = node.op_type
    if operator in ALONG_ONE_AXIS:
        return [attributes.get("axis", ALONG_ONE_AXIS[operator])]
    if operator in FROM_AN_AXIS_ON:
        return list(range(attributes.get("axis", FROM_AN_AXIS_ON[operator]) % rank, rank))
    if operator in ("CumSum", "CumProd"):
        return [values[node.input[1]].item()]
    if operator == "MeanVarianceNormalization":
        return list(attributes.get("axes", [0, 2, 3]))
    if operator == "BatchNormalization" and attributes.get("training_mode"):
        return [0]
    if operator == "Normalizer":
        return [-1]
    if operator in ("Gather", "GatherElements"):  # Picks rows by their number in the batch.
        return [attributes.get("axis", 0)]
    if operator in ("LSTM", "GRU", "RNN"):
        return [attributes.get("layout", 0)]
    return []


def _in_answers(signature: Signature, runner: Runner, size: int) -> str:
    requests = [make_inputs(signature, rows, size, seed) for seed, rows in enumerate(PROBE_ROWS)]
    alone = [runner.run(request, signature.output_names) for request in requests]
    merged = split(runner.run(join(requests), signature.output_names), PROBE_ROWS)
    if merged is None or not same(alone, merged, ROUNDING):
        return "in a trial, merged requests got other answers than they did alone"
    return ""
