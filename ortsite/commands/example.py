"""A model to try the server with."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from inference.engine.onnx.small_models import make_model


def write_example(folder: Path) -> Path:
    """Each row of four numbers gives its sum and its mean."""
    weights = numpy_helper.from_array(np.array([[1, 1 / 4]] * 4, np.float32), "weights")
    model = make_model(
        [helper.make_node("MatMul", ["x", "weights"], ["sum_and_mean"])],
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", 4])],
        [helper.make_tensor_value_info("sum_and_mean", TensorProto.FLOAT, ["rows", 2])],
        [weights],
    )
    onnx.save(model, folder / "example.onnx")
    return folder / "example.onnx"
