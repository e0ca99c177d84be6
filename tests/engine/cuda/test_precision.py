import numpy as np
import onnx
import pytest
from onnxruntime.transformers.float16 import convert_float_to_float16

from inference.engine.cuda.precision import tf32_is_harmless
from tests.engine.batching.test_exports import exported
from tests.support import models
from tests.support.models import node

HALF = onnx.TensorProto.FLOAT16
CONVOLVE = [node("Conv", "x w", "h"), node("Cast", "h", "f", to=models.FLOAT)]


def build(*nodes):
    inputs = [models.tensor("x", ("N", 1, 4, 4), HALF), models.tensor("c", (), models.BOOL)]
    outputs = [onnx.ValueInfoProto(name="y")]
    weights = np.ones((1, 1, 1, 1), np.float16)
    domains = ["com.microsoft", "custom"]
    return onnx.load_from_string(models.build(nodes, inputs, outputs, 17, domains, w=weights))


def branch(operator):
    body = onnx.helper.make_graph([node(operator, "f f", "z")], "b", [], [models.tensor("z", None)])
    return node("If", "c", "y", then_branch=body, else_branch=body)


@pytest.mark.parametrize("keep_io_types", [False, True])
@pytest.mark.parametrize("name", ["vit-eager-torchscript-14", "vit-sdpa-dynamo-18"])
def test_a_converted_model_is_harmless_and_its_original_is_not(name, keep_io_types):
    assert not tf32_is_harmless(exported(name))
    assert tf32_is_harmless(convert_float_to_float16(exported(name), keep_io_types=keep_io_types))


def test_a_product_that_is_kept_in_float32_is_not_harmless():
    model = convert_float_to_float16(exported("vit-eager-torchscript-14"), op_block_list=["MatMul"])
    assert not tf32_is_harmless(model)


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        (node("Softmax", "f", "y"), True),
        (node("MatMul", "h h", "y"), True),
        (node("FusedMatMul", "h h", "y", domain="com.microsoft"), True),
        (branch("Add"), True),
        (branch("MatMul"), False),
        (node("MatMul", "f f", "y"), False),
        (node("Conv", "f f", "y"), False),
        (node("Einsum", "f f", "y", equation="abcd,abcd->a"), False),
        (node("Relu", "h", "y", domain="custom"), False),
        (node("MatMul", "unknown unknown", "y"), False),
    ],
)
def test_only_listed_operators_may_see_float32(last, expected):
    assert tf32_is_harmless(build(*CONVOLVE, last)) is expected


def test_nothing_is_gained_without_a_float16_convolution():
    assert not tf32_is_harmless(build(node("MatMul", "x x", "y")))
