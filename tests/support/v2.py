"""Requests and model folders for the Open Inference Protocol."""

import numpy as np
import tritonclient.http as triton

from tests.support import models

X = np.arange(2000, dtype=np.float32).reshape(-1, 2)


def inputs(array=X, binary=True):
    return [triton.InferInput("x", list(array.shape), "FP32").set_data_from_numpy(array, binary)]


ENTRY = {"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 2]}


CONFIG = b"""
name: "ignored"  platform: "onnxruntime_onnx"  max_batch_size: 8
input [ { name: "x"  data_type: TYPE_FP32  dims: [ 2 ] } ]
output [ { name: "y"  data_type: TYPE_FP32  dims: [ 2 ]  label_filename: "names.txt" } ]
instance_group [ { count: 2  kind: KIND_CPU } ]  # a comment
dynamic_batching { preferred_batch_size: [ 4, 8 ] }
parameters { key: "a"  value: { string_value: "b" } }
"""


def triton_folder():
    versions = {f"{label}/model.onnx": models.times(int(label), ["N", 2]) for label in ("2", "10")}
    return {**versions, "config.pbtxt": CONFIG, "names.txt": b"low\nhigh\n"}
