"""ONNX models with the names and signatures that Triton's example clients call."""

import numpy as np
from onnx import TensorProto

from tests.support import models
from tests.support.models import build, node, tensor

INT8, INT32, STRING = TensorProto.INT8, TensorProto.INT32, TensorProto.STRING
COLOURS = ["red", "green", "blue", *(f"class {at}" for at in range(3, 1000))]
LABELS = "\n".join(COLOURS).encode()


def _config(batch, inputs, outputs, more=""):
    return (
        f'platform: "onnxruntime_onnx" max_batch_size: {batch}\n'
        f"input [ {inputs} ]\noutput [ {outputs} ]\n{more}\n"
    ).encode()


def _ports(side, kind, count, dims="16"):
    return ", ".join(
        f'{{ name: "{side}{at}" data_type: TYPE_{kind} dims: [ {dims} ] }}' for at in range(count)
    )


def add_and_subtract(element, kind):
    nodes = [node("Cast", f"INPUT{at}", f"in{at}", to=INT32) for at in range(2)]
    nodes += [node("Add", "in0 in1", "out0"), node("Sub", "in0 in1", "out1")]
    nodes += [node("Cast", f"out{at}", f"OUTPUT{at}", to=element) for at in range(2)]
    inputs, outputs = (
        [tensor(f"{side}{at}", ["N", 16], element) for at in range(2)]
        for side in ("INPUT", "OUTPUT")
    )
    return {
        "1/model.onnx": build(nodes, inputs, outputs),
        "config.pbtxt": _config(8, _ports("INPUT", kind, 2), _ports("OUTPUT", kind, 2)),
    }


def identity(element, kind):
    ports = ([tensor(name, ["N", "S"], element)] for name in ("INPUT0", "OUTPUT0"))
    return {
        "1/model.onnx": build([node("Identity", "INPUT0", "OUTPUT0")], *ports),
        "config.pbtxt": _config(8, _ports("INPUT", kind, 1, "-1"), _ports("OUTPUT", kind, 1, "-1")),
    }


def densenet():
    """Its config reshapes both ways, as Triton's own does. Its first classes are the channels."""
    nodes = [node("GlobalAveragePool", "data_0", "means"), node("Pad", "means pads", "fc6_1")]
    inputs, outputs = [tensor("data_0", [1, 3, 224, 224])], [tensor("fc6_1", [1, 1000, 1, 1])]
    config = _config(
        0,
        '{ name: "data_0" data_type: TYPE_FP32 format: FORMAT_NCHW dims: [ 3, 224, 224 ] '
        "reshape { shape: [ 1, 3, 224, 224 ] } }",
        '{ name: "fc6_1" data_type: TYPE_FP32 dims: [ 1000 ] '
        'reshape { shape: [ 1, 1000, 1, 1 ] } label_filename: "names.txt" }',
    )
    model = build(nodes, inputs, outputs, pads=[0, 0, 0, 0, 0, 997, 0, 0])
    return {"1/model.onnx": model, "config.pbtxt": config, "names.txt": LABELS}


def inception():
    nodes = [node("ReduceMean", "input axes", "means", keepdims=0)]
    nodes.append(node("Pad", "means pads", "scores"))
    inputs, outputs = [tensor("input", ["N", 299, 299, 3])], [tensor("scores", ["N", 1000])]
    config = _config(
        128,
        '{ name: "input" data_type: TYPE_FP32 format: FORMAT_NHWC dims: [ 299, 299, 3 ] }',
        '{ name: "scores" data_type: TYPE_FP32 dims: [ 1000 ] label_filename: "names.txt" }',
    )
    model = build(nodes, inputs, outputs, axes=[1, 2], pads=[0, 0, 0, 997])
    return {"1/model.onnx": model, "config.pbtxt": config, "names.txt": LABELS}


def preprocess():
    """No ONNX operator decodes a string as an image, so this reads a plain PPM of one pixel."""
    nodes = [
        node("Reshape", "file flat", "texts"),
        node("StringSplit", "texts", "words counts"),
        node("Gather", "words pixel", "digits", axis=1),
        node("Cast", "digits", "colour", to=TensorProto.FLOAT),
        node("Unsqueeze", "colour axes", "dot"),
        node("Mul", "dot ones", "image"),
    ]
    constants = {"flat": [-1], "pixel": [4, 5, 6], "axes": [1, 2]}
    inputs, outputs = [tensor("file", ["N", 1], STRING)], [tensor("image", ["N", 299, 299, 3])]
    ones = np.ones((299, 299, 1), np.float32)
    return {"1/model.onnx": build(nodes, inputs, outputs, **constants, ones=ones)}


ENSEMBLE = b"""
platform: "ensemble" max_batch_size: 128
input [ { name: "INPUT" data_type: TYPE_STRING dims: [ 1 ] } ]
output [ { name: "OUTPUT" data_type: TYPE_FP32 dims: [ 1000 ] label_filename: "names.txt" } ]
ensemble_scheduling { step [
  { model_name: "preprocess" model_version: -1
    input_map { key: "file" value: "INPUT" } output_map { key: "image" value: "pixels" } },
  { model_name: "inception_onnx" model_version: -1
    input_map { key: "input" value: "pixels" } output_map { key: "scores" value: "OUTPUT" } }
] }
"""
SEQUENCE = {"config.pbtxt": b'backend: "onnxruntime" sequence_batching {}', "1/model.onnx": b""}


def write_simple(folder):
    """The HTTP client for model control expects exactly seven models."""
    for name, files in {
        "simple": add_and_subtract(INT32, "INT32"),
        "simple_int8": add_and_subtract(INT8, "INT8"),
        "simple_string": add_and_subtract(STRING, "STRING"),
        "simple_identity": identity(STRING, "STRING"),
        "custom_identity_int32": identity(INT32, "INT32"),
        "simple_sequence": SEQUENCE,
        "simple_dyna_sequence": SEQUENCE,
    }.items():
        models.write(folder / name, files)


def write_for_grpc(folder):
    """Its client for model control expects an eighth, for which only Triton has the backend."""
    write_simple(folder)
    models.write(folder / "repeat_int32", {"config.pbtxt": b'backend: "repeat"', "1/empty": b""})


def write_for_images(folder):
    for name, files in {
        "densenet_onnx": densenet(),
        "inception_onnx": inception(),
        "preprocess": preprocess(),
        "preprocess_inception_ensemble": {"config.pbtxt": ENSEMBLE, "names.txt": LABELS},
    }.items():
        models.write(folder / name, files)
