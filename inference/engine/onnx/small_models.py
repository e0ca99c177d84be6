"""Builds the little models that ortsite itself needs."""

from collections.abc import Sequence

import onnx
from onnx import helper

# The onnx package defaults to versions that are newer than ONNX Runtime can load.
OPSET = 25
IR_VERSION = 13


def make_model(
    nodes: Sequence[onnx.NodeProto],
    inputs: Sequence[onnx.ValueInfoProto],
    outputs: Sequence[onnx.ValueInfoProto],
    initializers: Sequence[onnx.TensorProto] = (),
    opset: int = OPSET,
) -> onnx.ModelProto:
    return helper.make_model(
        helper.make_graph(nodes, "main", inputs, outputs, initializers),
        opset_imports=[helper.make_opsetid("", opset)],
        ir_version=IR_VERSION,
        producer_name="ortsite",
    )
