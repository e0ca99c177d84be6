"""Reads what Ultralytics' exporters write into a model's own file."""

import ast
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from inference.engine.load_check.inspection import read_model
from inference.errors import BadRequest
from inference.schema.signature import Signature
from inference.system.child import call_in_child
from inference.tasks.detection.layouts import may_be_detector
from inference.tasks.files import Folder
from inference.wording import quote

READ = f"{__name__}:read_in_child"
READ_SECONDS, READ_MEMORY = 120, 6 * 2**30  # Parsing takes twice a file's size, of up to 2 GiB.
KEYS = ("names", "stride", "task", "imgsz", "args", "end2end", "head", "description")
LONGEST_VALUE = 2**20
OTHER_TASKS = {
    "classify": "a classifier",
    "obb": "an OBB model, whose boxes are rotated",
    "pose": "a pose model",
    "segment": "a segmentation model",
}
HEADS = ("Detect", "v10Detect", "WorldDetect", "YOLOEDetect")
USUAL_EDGE = 640


def read(folder: Folder, signature: Signature) -> dict[str, Any]:
    """Returns nothing for any other model. The stored metadata would not do, as it is cut short."""
    path = folder.root / folder.entry
    if not (may_be_detector(signature) and path.is_file()):
        return {}
    found = call_in_child(READ, {"path": str(path)}, READ_SECONDS, READ_MEMORY)
    return found if found.keys() >= {"names", "stride"} else {}


def read_in_child(path: str) -> Iterator[dict[str, Any]]:
    entries = read_model(Path(path)).metadata_props
    yield {each.key: _parse(each.value) for each in entries if each.key in KEYS}


def _parse(text: str | bytes) -> Any:
    """Each value is Python's `str` of an object. Protobuf gives bytes for any that is not UTF-8."""
    if isinstance(text, bytes) or len(text) > LONGEST_VALUE:
        return None
    try:
        # JSON writes a dict's whole-number keys as text, and this refuses what it cannot write.
        return json.loads(json.dumps(ast.literal_eval(text)))
    except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
        return text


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
