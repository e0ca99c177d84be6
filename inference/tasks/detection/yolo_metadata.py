"""Reads what Ultralytics' exporters write into a model's own file."""

import re
from collections.abc import Mapping
from typing import Any

from inference.errors import BadRequest
from inference.schema.signature import Signature
from inference.tasks.detection.layouts import may_be_detector
from inference.tasks.files import Folder
from inference.tasks.metadata import may_have
from inference.tasks.metadata import read as read_metadata
from inference.wording import quote

KEYS = ("names", "stride", "task", "imgsz", "args", "end2end", "head", "description")
OTHER_TASKS = {
    "classify": "a classifier",
    "obb": "an OBB model, whose boxes are rotated",
    "pose": "a pose model",
    "segment": "a segmentation model",
}
HEADS = ("Detect", "v10Detect", "WorldDetect", "YOLOEDetect")
USUAL_EDGE = 640


def read(folder: Folder, signature: Signature) -> dict[str, Any]:
    """Returns nothing for any other model."""
    may_be_yolo = may_be_detector(signature) and may_have(folder, "stride")
    found = read_metadata(folder, KEYS) if may_be_yolo else {}
    return found if found.keys() >= {"names", "stride"} else {}


def refuse_other_tasks(metadata: Mapping[str, Any], signature: Signature) -> None:
    """Their outputs look like a detector's, and would give boxes with made-up classes."""
    has_masks = any(len(port.sizes or ()) == 4 for port in signature.outputs.values())
    task = str(metadata.get("task", "segment" if has_masks else "detect"))
    if task != "detect":
        what = OTHER_TASKS.get(task, "a model for another task")
        raise BadRequest(
            f"it is {what} (Ultralytics' task {quote(task)}), and only 'detect' is implemented. "
            "Send it tensors"
        )
    is_rt_detr = re.search("rt-?detr", str(metadata.get("description")), re.IGNORECASE)
    head = str(metadata.get("head", "RTDETRDecoder" if is_rt_detr else HEADS[0]))
    if head not in HEADS:
        raise BadRequest(f"Ultralytics' head {quote(head)} is not implemented, only YOLO's")


def class_names(metadata: Mapping[str, Any]) -> list[Any]:
    names = metadata["names"]
    if isinstance(names, dict):
        names = [names.get(str(at)) for at in range(len(names))]
    if not isinstance(names, list) or None in names:
        raise BadRequest("`names` must give a name for each number from 0 up; state `labels`")
    return names


def settings(metadata: Mapping[str, Any], size: list[int]) -> dict[str, Any]:
    """`size` is the input's height and width, with -1 where it takes any."""
    found: dict[str, Any] = {"layout": _layout(metadata)}
    if -1 in size:
        edges = metadata.get("imgsz", USUAL_EDGE)
        edges = edges if isinstance(edges, list) and len(edges) == 2 else [edges] * 2
        found |= dict(zip(("height", "width"), edges, strict=True))
    if size == [-1, -1] and "task" in metadata:  # YOLOv5 pads a whole square even then.
        found["size_multiple"] = metadata["stride"]
    return found


def _layout(metadata: Mapping[str, Any]) -> str:
    if "task" not in metadata:
        return "yolov5"
    arguments, description = metadata.get("args"), str(metadata.get("description"))
    has_suppression = isinstance(arguments, dict) and arguments.get("nms") is True
    # Before there was a flag for it, only YOLOv10 needed no suppression.
    is_direct = metadata.get("end2end", "YOLOv10" in description) is True
    return "end_to_end" if has_suppression or is_direct else "yolo"
