"""Small models that take much of a GPU, or that it treats in some way of its own."""

import numpy as np
import onnx

from tests.support.models import FLOAT, INT64, build, node, tensor

OPSET = 17  # Every release has CUDA kernels for it.
FLOATS_IN_MIB = 2**18
TABLE = np.arange(8, dtype=np.float32).reshape(4, 2)


def wide(factor=1):
    """Multiplies by the factor. On the way, each row takes 1 MiB."""
    return build(
        [node("Mul", "x w", "many"), node("ReduceMax", "many", "y", axes=[1])],
        [tensor("x", ["N", 1])],
        [tensor("y", ["N", 1])],
        OPSET,
        w=np.full((1, FLOATS_IN_MIB), factor, np.float32),
    )


def convolution():
    """Is like `wide`, but it is a convolution's output that takes the memory."""
    nodes = [
        node("Mul", "x spread", "flat"),
        node("Reshape", "flat shape", "image"),
        node("Conv", "image w", "many"),
        node("ReduceMax", "many", "peaks", axes=[1, 2, 3]),
        node("Flatten", "peaks", "y"),
    ]
    return build(
        nodes,
        [tensor("x", ["N", 1])],
        [tensor("y", ["N", 1])],
        OPSET,
        spread=np.ones((1, 64 * 64), np.float32),
        shape=[-1, 1, 64, 64],
        w=np.ones((64, 1, 1, 1), np.float32),
    )


def half_convolution():
    half = onnx.TensorProto.FLOAT16
    return build(
        [node("Conv", "x w", "y")],
        [tensor("x", ["N", 1, 2, 2], half)],
        [tensor("y", ["N", 1, 1, 1], half)],
        OPSET,
        w=np.ones((1, 1, 2, 2), np.float16),
    )


def dynamic_int8():
    """Sums each row, as the runtime's dynamic quantisation would have it."""
    nodes = [
        node("DynamicQuantizeLinear", "x", "small scale zero"),
        node("MatMulInteger", "small w zero", "whole"),
        node("Cast", "whole", "sum", to=FLOAT),
        node("Mul", "sum scale", "y"),
    ]
    inputs, outputs = [tensor("x", ["N", 4])], [tensor("y", ["N", 1])]
    return build(nodes, inputs, outputs, OPSET, w=np.ones((4, 1), np.uint8))


def tree():
    """Gives 10 up to 0.5, and 20 above."""
    fields = {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_featureids": [0, 0, 0],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_values": [0.5, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        "target_treeids": [0, 0],
        "target_nodeids": [1, 2],
        "target_ids": [0, 0],
        "target_weights": [10.0, 20.0],
    }
    nodes = [node("TreeEnsembleRegressor", "x", "y", domain="ai.onnx.ml", n_targets=1, **fields)]
    return build(nodes, [tensor("x", ["N", 1])], [tensor("y", ["N", 1])], OPSET, ["ai.onnx.ml"])


def embedding(*, computed=False):
    """Gives TABLE's row `i`. If the index is computed, only a node on the GPU can check it."""
    nodes = [node("Gather", f"table {'at' if computed else 'i'}", "y", name="lookup")]
    return build(
        [node("Abs", "i", "at"), *nodes] if computed else nodes,
        [tensor("i", ["N"], INT64)],
        [tensor("y", ["N", 2])],
        OPSET,
        table=TABLE,
    )


def with_external_data(content):
    """Returns the files of a model whose first weight is kept beside it."""
    model = onnx.load_from_string(content)
    weights = model.graph.initializer[0]
    data = weights.raw_data
    weights.ClearField("raw_data")
    weights.data_location = onnx.TensorProto.EXTERNAL
    weights.external_data.add(key="location", value="weights.bin")
    return {"model.onnx": model.SerializeToString(), "weights.bin": data}


def rows(count, value=1):
    return {"x": [[value]] * count}
