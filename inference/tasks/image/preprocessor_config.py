"""Reads a Hugging Face preprocessor_config.json as the `transformers` library would."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from inference.errors import BadRequest
from inference.schema.option_kinds import Flag, Number, Whole, refusal
from inference.tasks.files import CONFIG
from inference.wording import describe, quote, quote_all

RESAMPLINGS = {1: "lanczos", 2: "bilinear", 3: "bicubic"}  # by Pillow's numbers
EDGE = Whole(lowest=1, highest=4096)

STEPS = {
    **dict.fromkeys(("do_resize", "do_rescale", "do_normalize"), True),
    "rescale_factor": 1 / 255,
}
_COMMON = {
    **STEPS,
    "do_center_crop": False,
    "size": 224,
    "crop_size": 224,
    "resample": 3,
    "image_mean": 0.5,
    "image_std": 0.5,
}
_CLIP = {
    "do_center_crop": True,
    "image_mean": [0.48145466, 0.4578275, 0.40821073],
    "image_std": [0.26862954, 0.26130258, 0.27577711],
}
_MOBILENET = {"do_center_crop": True, "size": 256, "resample": 2}
# What each processor does where its file is silent.
DEFAULTS: dict[str, dict[str, Any]] = {
    "Bit": _CLIP,
    "CLIP": _CLIP,
    "ConvNext": {"size": 384, "crop_pct": 224 / 256},
    "DeiT": {"do_center_crop": True, "size": 256},
    "MobileNetV1": _MOBILENET,
    "MobileNetV2": _MOBILENET,
    "Siglip": {"size": {"height": 224, "width": 224}},
    "ViT": {"resample": 2},
}
SQUARE_BY_DEFAULT = {"DeiT", "ViT"}  # To the others, a bare size is the shortest edge.
# The processor of a file that names none follows from the model's type.
BY_MODEL_TYPE = {
    **{name.lower(): name for name in DEFAULTS},
    **dict.fromkeys(("convnextv2", "cvt", "regnet", "resnet"), "ConvNext"),
    **dict.fromkeys(("dinov2", "focalnet"), "Bit"),
    **dict.fromkeys(("swin", "swinv2"), "ViT"),
}
CONVNEXT_WARPS_FROM = 384
KIND_KEYS = ("image_processor_type", "feature_extractor_type")
WITHOUT_EFFECT = {
    *KIND_KEYS,
    *("processor_class", "_processor_class", "_valid_processor_keys", "do_convert_rgb"),
    *("data_format", "device", "disable_grouping", "input_data_format", "return_tensors"),
}


def read(given: Mapping[str, Any], model_type: object) -> dict[str, Any]:
    """Returns the file in the form of a version's image settings."""
    kind = processor_kind(given, model_type, DEFAULTS, BY_MODEL_TYPE)
    squareness = {"default_to_square": kind in SQUARE_BY_DEFAULT}
    chosen = with_defaults(given, _COMMON | squareness | DEFAULTS[kind])
    settings = _size(chosen["size"], chosen["default_to_square"], "size")
    if kind == "ConvNext":
        settings = _convnext(settings, Number(lowest=0.1).clean(chosen["crop_pct"], "crop_pct"))
    if chosen["do_center_crop"]:
        crop = _size(chosen["crop_size"], True, "crop_size")
        if "crop_height" in settings or "height" not in crop:
            raise BadRequest("do_center_crop with this crop_size or crop_pct is not implemented")
        settings |= {f"crop_{side}": size for side, size in crop.items()}
    return settings | pixel_values(chosen)


def with_defaults(given: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a value for each of the defaults' keys, and refuses any other key that counts."""
    # A null is as good as absent, and a step that is turned off needs no implementing.
    given = {key: value for key, value in given.items() if value is not None}
    known = defaults.keys() | WITHOUT_EFFECT
    if others := [key for key in given if key not in known and given[key] is not False]:
        raise BadRequest(f"{quote_all(others)} is not implemented")
    chosen = {**defaults, **given}
    flags = (key for key, value in defaults.items() if isinstance(value, bool))
    chosen |= {key: Flag().clean(chosen[key], key) for key in flags}
    if not chosen["do_resize"]:
        raise BadRequest("do_resize: false is not implemented")
    if type(chosen["resample"]) is not int or chosen["resample"] not in RESAMPLINGS:
        raise BadRequest(f"resample: {describe(chosen['resample'])} is not implemented")
    return chosen


def pixel_values(chosen: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "resample": RESAMPLINGS[chosen["resample"]],
        "rescale": chosen["rescale_factor"] if chosen["do_rescale"] else 1,
        "mean": chosen["image_mean"] if chosen["do_normalize"] else 0,
        "std": chosen["image_std"] if chosen["do_normalize"] else 1,
    }


def ignored_keys(given: Mapping[str, Any]) -> list[str]:
    """An image is always converted to the model's channels, whatever the file says."""
    return ["do_convert_rgb"] if given.get("do_convert_rgb") is False else []


def processor_kind(
    given: Mapping[str, Any], model_type: object, kinds: Collection[str], by_type: Mapping[str, str]
) -> str:
    """Returns one of `kinds`. `by_type` is for a file that names no processor."""
    named = next((str(given[key]) for key in KIND_KEYS if given.get(key)), None)
    if named:
        kind = re.sub(r"(ImageProcessor|FeatureExtractor)(Fast|Pil)?$", "", named)
    elif model_type:
        named = str(model_type)
        kind = by_type.get(named.replace("_", ""), "")
    else:
        raise BadRequest(f"it has no {KIND_KEYS[0]}, and there is no model_type in {CONFIG}")
    if kind not in kinds:
        raise BadRequest(f"{quote(named)} is not implemented, only {', '.join(kinds)}")
    return kind


def _size(value: Any, is_square: bool, where: str) -> dict[str, Any]:
    if isinstance(value, list) and len(value) == 2:
        value = dict(zip(("height", "width"), value, strict=True))
    elif type(value) is int:
        value = dict.fromkeys(("height", "width") if is_square else ("shortest_edge",), value)
    if not isinstance(value, dict):
        raise refusal(where, "a number or an object", value)
    value = {key: size for key, size in value.items() if size is not None}
    if value.keys() not in ({"height", "width"}, {"shortest_edge"}):
        raise BadRequest(f"{where} with {quote_all(value)} is not implemented")
    return {key: EDGE.clean(size, f"{where}.{key}") for key, size in value.items()}


def _convnext(size: Mapping[str, Any], crop_share: float) -> dict[str, Any]:
    edge = size.get("shortest_edge")
    if not edge:
        raise BadRequest("size needs shortest_edge")
    if edge >= CONVNEXT_WARPS_FROM:
        return {"height": edge, "width": edge}
    return {"shortest_edge": int(edge / crop_share), "crop_height": edge, "crop_width": edge}
