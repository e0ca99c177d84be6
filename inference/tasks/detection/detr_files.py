"""Reads the preprocessor_config.json of transformers' detectors, which are all forms of DETR."""

from collections.abc import Mapping
from typing import Any

from inference.errors import BadRequest
from inference.tasks.image import preprocessor_config
from inference.wording import quote_all

_COMMON = {
    **preprocessor_config.STEPS,
    "size": {"shortest_edge": 800, "longest_edge": 1333},
    "max_size": 1333,  # goes with a size that is a bare number
    "resample": 2,
    "image_mean": [0.485, 0.456, 0.406],
    "image_std": [0.229, 0.224, 0.225],
    # Padding only evens out a batch, and each image has a run of its own. The rest is for training.
    **dict.fromkeys(("do_pad", "pad_and_return_pixel_mask", "format", "do_convert_annotations")),
}
_RT_DETR = {"size": {"height": 640, "width": 640}, "do_normalize": False}
_BEST_100 = {"layout": "detr_sigmoid", "max_detections": 100}
# For each processor: what it does where its file is silent, and the settings that it implies.
PROCESSORS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "Detr": ({}, {"layout": "detr"}),
    "ConditionalDetr": ({}, _BEST_100),
    "DeformableDetr": ({}, _BEST_100),
    "RTDetr": (_RT_DETR, {"layout": "detr_sigmoid"}),
    "Yolos": ({}, {"layout": "detr", "size_multiple": 16}),
}
BY_MODEL_TYPE = {
    **{name.lower(): name for name in PROCESSORS},
    **dict.fromkeys(("dfine", "rtdetrv2"), "RTDetr"),
    "table-transformer": "Detr",
}


def read(given: Mapping[str, Any], model_type: object) -> dict[str, Any]:
    """Returns the file in the form of a version's detection settings."""
    kind = preprocessor_config.processor_kind(given, model_type, PROCESSORS, BY_MODEL_TYPE)
    defaults, implied = PROCESSORS[kind]
    chosen = preprocessor_config.with_defaults(given, _COMMON | defaults)
    size = chosen["size"]
    if not isinstance(size, dict):
        size = {"shortest_edge": size, "longest_edge": chosen["max_size"]}
    size = {key: value for key, value in size.items() if value is not None}
    if size.keys() not in ({"height", "width"}, {"shortest_edge", "longest_edge"}):
        raise BadRequest(f"size with {quote_all(size)} is not implemented")
    return implied | size | preprocessor_config.pixel_values(chosen)
