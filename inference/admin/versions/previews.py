"""Lays out a task's answer for the playground: its picture and boxes, or its highlighted text."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from inference.tasks.task import Preview

type Item = Mapping[str, Any]

GOLDEN_ANGLE = 137.5  # Hues that are this far apart stay distinct for longest.
FIRST_HUE = 210


def context(preview: Preview) -> dict[str, object]:
    """Returns what preview.html shows. An answer with no boxes or entities has an empty list."""
    shown: dict[str, object] = {"predictions": preview.predictions, "documents": preview.documents}
    if preview.picture:
        shown["picture"] = base64.b64encode(preview.picture).decode()
    if preview.boxes is not None:
        ranked = sorted(_with_hues(preview.boxes), key=lambda each: -each["score"])
        shown["boxes"] = [_placed(each, preview.picture_size) for each in ranked]
        shown["has_boxes"] = True
    if preview.text is not None:
        entities = _with_hues(preview.entities)
        shown["pieces"] = list(_pieces(preview.text, entities))
        shown["entities"] = [
            {**each, "text": preview.text[each["start"] : each["end"]]} for each in entities
        ]
    return shown


def _with_hues(items: Sequence[Item]) -> list[Item]:
    """Those of one class share a colour."""
    hues: dict[object, int] = {}
    for each in items:
        hues.setdefault(_class_of(each), round(FIRST_HUE + GOLDEN_ANGLE * len(hues)) % 360)
    return [{**each, "hue": hues[_class_of(each)]} for each in items]


def _class_of(item: Item) -> object:
    return item["label"] or item.get("index")


def _placed(item: Item, size: tuple[int, int]) -> Item:
    """Adds its distances from the picture's edges, as percentages in the order of CSS's `inset`."""
    box, (width, height) = item["box"], size
    top, bottom = box["ymin"] / height, 1 - box["ymax"] / height
    left, right = box["xmin"] / width, 1 - box["xmax"] / width
    return {**item, "inset": " ".join(f"{max(each, 0):.2%}" for each in (top, right, bottom, left))}


def _pieces(text: str, entities: Sequence[Item]) -> Iterator[tuple[str, Item | None]]:
    """Yields the whole text once, in pieces, each with the entity that it is, if any."""
    done = 0
    for each in sorted(entities, key=lambda each: each["start"]):
        start = max(each["start"], done)  # Two tokens may share a character.
        if each["end"] > start:
            yield text[done:start], None
            yield text[start : each["end"]], each
            done = each["end"]
    yield text[done:], None
