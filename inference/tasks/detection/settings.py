"""How a version finds objects: from its preprocessor's file or its own metadata, or as stated."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NotRequired, cast

from inference.errors import BadRequest, blaming
from inference.schema.option_kinds import Choice, Flag, Group, ListOf, Number, Option, Text, Whole
from inference.schema.signature import Port, Signature
from inference.tasks.detection import detr_files, yolo_metadata
from inference.tasks.detection.layouts import LAYOUTS, Layout
from inference.tasks.files import CONFIG, PROCESSOR_FILES, Folder, ignored_in
from inference.tasks.image.preprocessor_config import EDGE, RESAMPLINGS
from inference.tasks.image.settings import (
    BOXES,
    COLOURS,
    LOGITS,
    InputSettings,
    fit_input,
    image_port,
    input_size,
    read_preprocessor,
)
from inference.tasks.labels import find_labels, read_labels
from inference.tasks.outputs import choose_output
from inference.wording import quote, quote_all

MASK = "pixel_mask"
OPENCV = "opencv"
METADATA = "the model's metadata"
SIDES, EDGES = ("height", "width"), ("shortest_edge", "longest_edge")
MOST_DETECTIONS = 1000
FOR_YOLO = {"resample": OPENCV, "mean": [0], "std": [1]}


@dataclass(frozen=True)
class Share(Number):
    """A number from 0 to 1. It may be text, as it is in a query or a form."""

    highest: float = 1

    def clean(self, value: Any, where: str) -> float:
        if isinstance(value, str) and value.replace(".", "", 1).isdecimal():
            value = float(value)
        return super().clean(value, where)


# A request may give these too.
CHOOSING: dict[str, Option] = {
    "threshold": Share("Keep the objects that score more than this."),
    "iou": Share("Drop a box that overlaps a better one of its class by more. 1 drops none."),
    "max_detections": Whole("Keep at most so many in each image.", 1, MOST_DETECTIONS),
}
LABELS = ListOf("The classes' names, in order.", Text(), 2**16)
STATED = Group(
    "How a detector is given an image, and how its boxes are read. These override its files.",
    {
        "layout": Choice("How its outputs hold the boxes.", tuple(LAYOUTS)),
        "output": Text("The output that has the classes' scores, if there are several."),
        "labels": LABELS,
        **CHOOSING,
        "height": replace(EDGE, help="Fit the image to this. By default, the model's own."),
        "width": EDGE,
        "letterbox": Flag("Keep its proportions and pad it, as YOLO does, and do not stretch it."),
        "shortest_edge": replace(EDGE, help="Or resize to this, keeping the proportions."),
        "longest_edge": replace(EDGE, help="Shrink it further if its other side would pass this."),
        "size_multiple": Whole(
            "For an input of any size, what each side is a multiple of.", 1, 256
        ),
        "resample": Choice("opencv is bilinear, unsmoothed.", (*RESAMPLINGS.values(), OPENCV)),
        **COLOURS,
    },
)


class DetectionSettings(InputSettings):
    """A version's settings in effect, as they are stored. STATED describes most of them."""

    layout: str
    output: str
    names: list[str]  # of the classes. There are none if a file has them, or nothing does.
    threshold: float
    iou: float
    max_detections: int
    height: NotRequired[int]
    width: NotRequired[int]
    letterbox: bool
    shortest_edge: NotRequired[int]
    longest_edge: NotRequired[int]
    size_multiple: int
    resample: str
    ignored: list[str]


def resolve(folder: Folder, signature: Signature, stated: Mapping[str, Any]) -> DetectionSettings:
    port = image_port(signature, filled=[MASK])
    _check_mask(signature)
    if "pred_masks" in signature.outputs:
        raise BadRequest("it is a segmentation model ('pred_masks'), which is not implemented")
    output = _output(signature, stated.get("output"))
    metadata = {} if BOXES in signature.outputs else yolo_metadata.read(folder, signature)
    if metadata:
        yolo_metadata.refuse_other_tasks(metadata, signature)
        with blaming(METADATA):
            found = STATED.clean(yolo_metadata.settings(metadata, input_size(port)), "its settings")
        ignored = [name for name in PROCESSOR_FILES if folder.find(name)]
    else:
        is_enough = stated.keys() >= {"layout", "mean", "std"} and stated.keys() & {*SIDES, *EDGES}
        missing = "" if is_enough else "layout, a size, mean and std"
        found, ignored = read_preprocessor(folder, detr_files.read, STATED, missing)
    replaced = {*SIDES} if stated.keys() & EDGES else {*EDGES} if stated.keys() & SIDES else set()
    settings = {name: value for name, value in found.items() if name not in replaced} | dict(stated)
    if "layout" not in settings:
        raise BadRequest(f"its files do not give `layout`; state one of {', '.join(LAYOUTS)}")
    layout = LAYOUTS[settings["layout"]]
    _check_outputs(signature, output, settings["layout"])
    usual = {name: getattr(layout, name) for name in CHOOSING} | {"size_multiple": 1}
    usual |= {"resample": "bilinear"} if layout.is_detr else FOR_YOLO
    if layout.is_detr:
        usual["max_detections"] = min(_count_queries(folder, output), MOST_DETECTIONS)
    settings = usual | settings
    fit_input(settings, port)
    _fit_size(settings, port, layout)
    names, unused = _names(folder, metadata, settings.pop("labels", None), output, layout)
    ignored += unused
    found = settings | {"output": output.name, "names": names, "ignored": ignored}
    return cast(DetectionSettings, found)


def _count_queries(folder: Folder, output: Port) -> int:
    """transformers gives at most as many objects as a DETR has boxes."""
    counts = [*(output.sizes or ())[1:2], folder.json(CONFIG).get("num_queries"), MOST_DETECTIONS]
    return next(each for each in counts if type(each) is int and each > 0)


def _check_mask(signature: Signature) -> None:
    mask = signature.inputs.get(MASK)
    if mask and (mask.container != "tensor" or len(mask.sizes or ()) != 3):
        raise BadRequest(f"{mask.label} must be a tensor of rank 3, not {mask.describe()}")


def _output(signature: Signature, stated: str | None) -> Port:
    def fits(port: Port) -> bool:
        return port.name != BOXES and (port.sizes is None or len(port.sizes) == 3)

    if port := choose_output(signature, stated, fits, [LOGITS, "output0"]):
        return port
    raise BadRequest(
        f"a detector has a float output of rank 3, and the outputs are "
        f"{quote_all(signature.outputs)}; state `output` if there are several"
    )


def _check_outputs(signature: Signature, output: Port, name: str) -> None:
    layout = LAYOUTS[name]
    if layout.is_detr and BOXES not in signature.outputs:
        raise BadRequest(f"the layout {name!r} needs an output {BOXES!r}")
    if output.sizes and not layout.fits(output.sizes):
        raise BadRequest(
            f"the layout {name!r} has {layout.shape}, and output {quote(output.name)} is "
            f"{output.describe()}; state `layout`"
        )


def _fit_size(settings: dict[str, Any], port: Port, layout: Layout) -> None:
    """Fills in the sizes that are left to the model, and checks that all agree."""
    declared, has_edges = input_size(port), bool(settings.keys() & EDGES)
    may_pad = not layout.is_detr and not has_edges
    if settings.setdefault("letterbox", may_pad) and not may_pad:
        raise BadRequest("`letterbox` is for YOLO's layouts, with a `height` and a `width`")
    if not has_edges and not settings["letterbox"]:
        settings["size_multiple"] = 1  # Every image is stretched to the one size.
    if declared != [-1, -1] and (has_edges or settings["size_multiple"] > 1):
        raise BadRequest(
            f"{port.label} is {port.describe()}, and images would differ in size. Export it with "
            "a dynamic height and width, or state `height` and `width` to stretch every image"
        )
    if has_edges:
        if settings.keys() & SIDES or not settings.keys() >= {*EDGES}:
            raise BadRequest("state `shortest_edge` and `longest_edge`, or `height` and `width`")
        return
    for side, own in zip(SIDES, declared, strict=True):
        if settings.setdefault(side, own) < 1:
            raise BadRequest(f"{port.label} takes any {side}, so `{side}` must be stated")
        if own not in (-1, settings[side]):
            raise BadRequest(
                f"the {side} would be {settings[side]}, and {port.label} is {port.describe()}"
            )


def _names(
    folder: Folder,
    metadata: Mapping[str, Any],
    stated: list[str] | None,
    output: Port,
    layout: Layout,
) -> tuple[list[str], list[str]]:
    """Returns the names that no file has, and entries for the version's `ignored`."""
    file, names = find_labels(folder), stated or []
    unused = [file] if file and stated else []
    if metadata and (file or stated):
        unused += ignored_in(METADATA, ["names"])
    elif metadata:
        with blaming(METADATA):
            names = LABELS.clean(yolo_metadata.class_names(metadata), "names")
    known = names or (read_labels(folder.root / file) if file else [])
    check_labels(len(known), layout.count_classes(output.sizes) if output.sizes else None)
    return names, unused


def check_labels(labels: int, classes: int | None) -> None:
    if labels and classes not in (None, labels):
        raise BadRequest(
            f"the version has {labels} labels, and its output has {classes} classes, so they "
            "cannot be matched; state `labels`, or another `layout`"
        )
