"""A model with as many bytes of external weights as is asked for."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from inference.engine.onnx.small_models import make_model

ROW = 2**18  # floats, so 1 MiB


def write_big_model(folder: Path, mebibytes: int) -> Path:
    """`row` picks one of its rows, and `number` is what fills that row: its index."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "model.onnx.data").open("wb") as file:
        for row in range(mebibytes):
            file.write(np.full(ROW, row, np.float32).data)
    table = TensorProto(name="table", data_type=TensorProto.FLOAT, dims=[mebibytes, ROW])
    table.data_location = TensorProto.EXTERNAL
    table.external_data.add(key="location", value="model.onnx.data")
    nodes = [
        helper.make_node("Gather", ["table", "row"], ["picked"]),
        helper.make_node("ReduceMax", ["picked"], ["number"], axes=[1], keepdims=0),
    ]
    row_info = helper.make_tensor_value_info("row", TensorProto.INT64, ["n"])
    number = helper.make_tensor_value_info("number", TensorProto.FLOAT, ["n"])
    onnx.save(make_model(nodes, [row_info], [number], [table], opset=17), folder / "model.onnx")
    return folder / "model.onnx"
