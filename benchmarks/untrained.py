"""Models of well-known shapes with random weights, which take as long and need no download."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from inference.engine.onnx.small_models import make_model

WIDTH, HEADS, LAYERS, VOCABULARY = 384, 12, 6, 30_522  # as in MiniLM


def resnet18_weights() -> dict[str, Any]:
    """Returns them under timm's names."""
    random, weights = np.random.default_rng(0), {}

    def layer(convolution: str, norm: str, takes: int, gives: int, side: int) -> None:
        kernel = random.standard_normal((gives, takes, side, side), np.float32)
        weights[f"{convolution}.weight"] = kernel / (side * takes**0.5)
        for name, value in {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}.items():
            weights[f"{norm}.{name}"] = np.full(gives, value, np.float32)

    layer("conv1", "bn1", 3, takes := 64, 7)
    for stage, gives in enumerate((64, 128, 256, 512), 1):
        for block in (f"layer{stage}.0", f"layer{stage}.1"):
            layer(f"{block}.conv1", f"{block}.bn1", takes, gives, 3)
            layer(f"{block}.conv2", f"{block}.bn2", gives, gives, 3)
            if takes != gives:
                layer(f"{block}.downsample.0", f"{block}.downsample.1", takes, gives, 1)
            takes = gives
    weights["fc.weight"] = random.standard_normal((1000, takes), np.float32) / takes
    return weights | {"fc.bias": np.zeros(1000, np.float32)}


def encoder() -> onnx.ModelProto:
    """Builds a transformer that gives one vector for each row of token ids."""
    random = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    weights: list[onnx.TensorProto] = []

    def add(operator: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"v{len(nodes)}"], **attributes))
        return str(nodes[-1].output[0])

    def constant(value: Any) -> str:
        weights.append(numpy_helper.from_array(np.asarray(value), f"w{len(weights)}"))
        return str(weights[-1].name)

    def matrix(rows: int, columns: int) -> str:
        return constant(random.standard_normal((rows, columns), np.float32) / rows**0.5)

    def normalised(x: str, change: str) -> str:
        return add("LayerNormalization", add("Add", x, change), ones)

    def by_head(x: str, order: tuple[int, ...]) -> str:
        projected = add("MatMul", x, matrix(WIDTH, WIDTH))
        return add("Transpose", add("Reshape", projected, split), perm=order)

    ones, scale = constant(np.ones(WIDTH, np.float32)), constant(np.float32(WIDTH / HEADS) ** -0.5)
    split, whole = constant([0, 0, HEADS, WIDTH // HEADS]), constant([0, 0, WIDTH])
    x = add("LayerNormalization", add("Gather", matrix(VOCABULARY, WIDTH), "input_ids"), ones)
    for _ in range(LAYERS):
        scores = add("MatMul", by_head(x, (0, 2, 1, 3)), by_head(x, (0, 2, 3, 1)))
        mixed = add("MatMul", add("Softmax", add("Mul", scores, scale)), by_head(x, (0, 2, 1, 3)))
        joined = add("Reshape", add("Transpose", mixed, perm=(0, 2, 1, 3)), whole)
        x = normalised(x, add("MatMul", joined, matrix(WIDTH, WIDTH)))
        hidden = add("Relu", add("MatMul", x, matrix(WIDTH, 4 * WIDTH)))
        x = normalised(x, add("MatMul", hidden, matrix(4 * WIDTH, WIDTH)))
    nodes.append(helper.make_node("ReduceMean", [x], ["output"], axes=[1], keepdims=0))
    return make_model(
        nodes,
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["batch", "tokens"])],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, ["batch", WIDTH])],
        weights,
        opset=17,
    )
