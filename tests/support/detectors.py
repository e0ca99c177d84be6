"""Tiny real detectors, which find one red, one green and one blue patch in an image."""

import json

import numpy as np
import onnx
from PIL import Image

from tests.support.models import FLOAT, build, node, tensor

COLOURS = ["red", "green", "blue"]
SCORES = [0.8, 0.9, 0.6]  # of each colour's patch
ECHO = 0.5  # A raw YOLO proposes each patch again, a pixel to the right, with this share of that.
TO_CENTRES = np.float32([[0.5, 0, -1, 0], [0, 0.5, 0, -1], [0.5, 0, 1, 0], [0, 0.5, 0, 1]])
NAMES = {"names": str(dict(enumerate(COLOURS))), "stride": "32"}
ULTRALYTICS = {**NAMES, "task": "detect", "imgsz": "[160, 160]"}
DETR = {
    "image_processor_type": "DetrImageProcessor",
    "size": {"shortest_edge": 200, "longest_edge": 320},
    "do_normalize": False,
}
PATCHES = {"red": (20, 30, 100, 90), "green": (150, 10, 230, 110)}  # in `scene`


def scene(size=(240, 120), **patches):
    image = Image.new("RGB", size, "grey")
    for colour, box in (patches or PATCHES).items():
        image.paste("lime" if colour == "green" else colour, box)
    return image


def _finder(nodes, outputs, size, more_inputs=(), **constants):
    """Gives `nodes` each colour's `corners`, `centres`, `score` and row of `scores`."""
    finding = [
        node("ReduceMean", "images one", "grey"),
        node("Sub", "images grey", "lead"),
        node("Greater", "lead third", "is_patch"),
        node("Cast", "is_patch", "patch", to=FLOAT),
        node("ReduceMax", "patch two", "columns", keepdims=0),
        node("ReduceMax", "patch three", "rows", keepdims=0),
        *(node("ArgMax", each, f"first_{each}", axis=2) for each in ("columns", "rows")),
        *(
            node("ArgMax", each, f"last_{each}", axis=2, select_last_index=1)
            for each in ("columns", "rows")
        ),
        node("Concat", "first_columns first_rows last_columns last_rows", "places", axis=2),
        node("Cast", "places", "inner", to=FLOAT),
        node("Add", "inner past", "corners"),
        node("MatMul", "corners to_centres", "centres"),
        node("ReduceMax", "columns two", "present"),
        node("Mul", "present own", "score"),
        node("Mul", "score eye", "scores"),
    ]
    constants |= {"one": [1], "two": [2], "three": [3], "third": np.float32(1 / 3)}
    constants |= {"past": np.float32([0, 0, 1, 1]), "to_centres": TO_CENTRES}
    constants |= {"own": np.float32(SCORES)[:, None], "eye": np.eye(3, dtype=np.float32)}
    inputs = [tensor("images", [1, 3, *size]), *more_inputs]
    return build([*finding, *nodes], inputs, outputs, **constants)


def with_metadata(content, metadata):
    model = onnx.load_from_string(content)
    onnx.helper.set_model_props(model, metadata)
    return model.SerializeToString()


def yolo(metadata=ULTRALYTICS, size=(160, 160)):
    nodes = [
        node("Concat", "centres scores", "best", axis=2),
        node("Mul", "best fade", "faded"),
        node("Add", "faded shift", "echo"),
        node("Concat", "echo best", "both", axis=1),
        node("Transpose", "both", "output0", perm=[0, 2, 1]),
    ]
    changes = {"fade": np.float32([1] * 4 + [ECHO] * 3), "shift": np.float32([1] + [0] * 6)}
    return with_metadata(_finder(nodes, [tensor("output0", [1, 7, 6])], size, **changes), metadata)


def yolov5(metadata=NAMES):
    """Its score is in two factors, one for there being an object and one for the class."""
    nodes = [
        node("Sqrt", "score", "objectness"),
        node("Sqrt", "scores", "classes"),
        node("Concat", "centres objectness classes", "best", axis=2),
        node("Concat", "best best", "output0", axis=1),
    ]
    return with_metadata(_finder(nodes, [tensor("output0", [1, 6, 8])], (160, 160)), metadata)


def end_to_end(metadata=ULTRALYTICS | {"end2end": "True"}):
    nodes = [node("Concat", "corners score classes", "output0", axis=2)]
    outputs, classes = [tensor("output0", [1, 3, 6])], np.float32([[[0], [1], [2]]])
    return with_metadata(_finder(nodes, outputs, (160, 160), classes=classes), metadata)


def detr(size=("H", "W"), mask=None):
    """With a mask's shape, its scores are multiplied by that input's lowest value."""
    masking = [
        node("Cast", "pixel_mask", "valid", to=FLOAT),
        node("ReduceMin", "valid", "lowest", keepdims=0),
        node("Mul", "scores lowest", "masked"),
    ]
    nodes = [
        *(masking if mask else [node("Identity", "scores", "masked")]),
        node("Sub", "whole score", "nothing"),
        node("Concat", "masked nothing", "shares", axis=2),
        node("Log", "shares", "logits"),
        node("Shape", "images", "shape"),
        node("Gather", "shape sides", "size"),
        node("Cast", "size", "scale", to=FLOAT),
        node("Div", "centres scale", "pred_boxes"),
    ]
    outputs = [tensor(name, [1, 3, 4]) for name in ("logits", "pred_boxes")]
    masks = [tensor("pixel_mask", mask, onnx.TensorProto.INT64)] if mask else []
    return _finder(nodes, outputs, size, masks, whole=np.float32(1), sides=[3, 2, 3, 2])


def detr_files(processor=DETR, **options):
    config = {"architectures": ["DetrForObjectDetection"], "id2label": dict(enumerate(COLOURS))}
    return {
        "model.onnx": detr(**options),
        "preprocessor_config.json": json.dumps(processor).encode(),
        "config.json": json.dumps(config).encode(),
    }
