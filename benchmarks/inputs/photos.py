"""Each image task on a JPEG, beside the bare runtime on a ready tensor."""

import io
import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from benchmarks import bare, converted, models
from benchmarks.comparison import CONNECTIONS
from benchmarks.inputs.timing import Bench, Rival, Turn
from inference.schema.answers import SIDES, TaskAnswer, why_not_close
from inference.schema.element_types import Array
from inference.system.resources import usable_cpus

TARGET = 0.85
TOLERANCE = 1e-3
JPEG = {"Content-Type": "image/jpeg"}
PHONE = (4032, 3024)
DETECTED_FROM = 0.5

# It is given the bare runtime's outputs, the model's folder and the photo's size.
type RightAnswer = Callable[[dict[str, Array], Path, tuple[int, int]], Any]


class Case(NamedTuple):
    verb: str
    model: str
    query: str
    right_answer: RightAnswer
    photo: str = "flower"
    # As the model's preprocessor_config.json has them.
    shortest: int = 256
    crop: int | None = 224
    resample: Image.Resampling = Image.Resampling.BICUBIC


def image_classes(bench: Bench) -> Iterator[list[str]]:
    case = Case("Classify", "resnet50", "?top_k=5", _top_classes)
    return _time(bench, case, (None, CONNECTIONS), (None, 1), (PHONE, CONNECTIONS))


def image_embedding(bench: Bench) -> Iterator[list[str]]:
    case = Case("Embed", "dinov2", "", lambda outputs, *_: outputs["pooler_output"][0])
    return _time(bench, case, (None, CONNECTIONS), (None, 1))


def detection(bench: Bench) -> Iterator[list[str]]:
    query = f"?threshold={DETECTED_FROM}"
    case = Case("Detect in", "detr", query, _objects, "china", 800, None, Image.Resampling.BILINEAR)
    # A photo takes seconds, so many callers would only make each turn longer.
    return _time(bench, case, (None, 2 * usable_cpus()), (None, 1))


def _time(
    bench: Bench, case: Case, *loads: tuple[tuple[int, int] | None, int]
) -> Iterator[list[str]]:
    """Each load is a size for the photo, unless it keeps its own, and the connections."""
    bench.add(case.model, files := converted.folder(case.model))
    ours, model = bench.endpoint(f"/models/{case.model}{case.query}", JPEG), files / "model.onnx"
    ours.turn([_photo(case.photo, None)], loads[0][1], 0)  # Each worker loads the model.
    for size, connections in loads:
        photo = _photo(case.photo, size)
        image = Image.open(io.BytesIO(photo))
        tensors = {"pixel_values": _tensor(image, case)}
        expected = case.right_answer(bare.expected_outputs(model, tensors), files, image.size)
        assert len(expected), "the bare runtime has found nothing"
        difference = why_not_close(expected, TaskAnswer.given(ours.call(photo)), TOLERANCE)
        assert not difference, difference
        split = (usable_cpus(), 1) if connections > 1 else (1, usable_cpus())
        rate = partial(bare.bare_rate, model, tensors, bench.seconds, *split)
        rival = Rival("the bare runtime", partial(_as_turn, rate), None if size else TARGET)
        title = "{} a JPEG of {} by {}, {}".format(case.verb, *image.size, case.model)
        measure = partial(ours.turn, [photo], connections, bench.seconds)
        yield from bench.rows(title, case.model, connections, measure, rival)


def _as_turn(rate: Callable[[], float]) -> Turn:
    return Turn(rate())


def _photo(name: str, size: tuple[int, int] | None) -> bytes:
    photo = models.photo(name)
    if not size:
        return photo
    Image.open(io.BytesIO(photo)).resize(size).save(buffer := io.BytesIO(), "JPEG", quality=90)
    return buffer.getvalue()


def _tensor(image: Image.Image, case: Case) -> Array:
    """Prepares a wide photo without any of the server's code."""
    width, height = case.shortest * image.width // image.height, case.shortest
    pixels = np.asarray(image.resize((width, height), case.resample)) / 255
    if case.crop:
        left, top = (width - case.crop) // 2, (height - case.crop) // 2
        pixels = pixels[top : top + case.crop, left : left + case.crop]
    scaled = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.ascontiguousarray(scaled.transpose(2, 0, 1)[None], np.float32)


def _labelled(scores: Array, index: int, files: Path) -> dict[str, object]:
    labels = json.loads((files / "config.json").read_text())["id2label"]
    return {"label": labels[str(index)], "score": float(scores[index])}


def _softmax(logits: Array) -> Array:
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


def _top_classes(outputs: dict[str, Array], files: Path, size: tuple[int, int]) -> Any:
    scores = _softmax(outputs["logits"][0])
    return [_labelled(scores, index, files) for index in np.argsort(-scores)[:5]]


def _objects(outputs: dict[str, Array], files: Path, size: tuple[int, int]) -> Any:
    found = []
    every_score = _softmax(outputs["logits"][0])[:, :-1]  # The last class is "no object".
    for scores, shares in zip(every_score, outputs["pred_boxes"][0], strict=True):
        if scores.max() > DETECTED_FROM:
            middle, extent = shares.reshape(2, 2) * size
            corners = np.array([middle - extent / 2, middle + extent / 2]).astype(int)
            box = dict(zip(SIDES, corners.ravel().tolist(), strict=True))
            found.append(_labelled(scores, scores.argmax(), files) | {"box": box})
    return found
