"""A request of image files, answered with the model's outputs or with each image's top classes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from inference.codecs.exchange import Runs, Target, check_reply_size
from inference.codecs.json.budget import memory_of
from inference.codecs.json.writer import dumps, memory_to_dump
from inference.errors import BadRequest, blaming
from inference.schema.element_types import Array
from inference.system import memory
from inference.tasks.image import pixels
from inference.tasks.image.settings import CHANNEL_COUNTS, ImageSettings
from inference.tasks.outputs import check_embeddings
from inference.tasks.task import Preview, TaskExchange
from inference.wording import quote

# Batches do not speed up a CPU's convolutions, and would keep other requests waiting.
CPU_IMAGES_A_RUN, GPU_IMAGES_A_RUN = 1, 32


@dataclass
class Images(TaskExchange):
    settings_of: Callable[[Target], ImageSettings]
    target: Target
    files: Sequence[bytes]
    top: int | None

    def __post_init__(self) -> None:
        self._settings = self.settings_of(self.target)
        self._count = len(self.files)
        output, self._embedding = self._settings["output"], self._settings.get("embedding")
        if self.top and not output and self._embedding:
            raise BadRequest(
                f"`top` ranks classes, and this model gives an embedding ({quote(self._embedding)})"
                ", whose dimensions are not classes. Leave `top` out"
            )
        if self.top and not output:
            raise BadRequest(
                "`top` needs an output with a row of scores for each image. If there are several, "
                "state `output` in the version's image settings"
            )
        self.output_names = [output] if output and self.top else self.target.signature.output_names

    def count_rows(self, target: Target) -> int:
        return self._count

    def memory(self) -> int:
        shape = (
            CHANNEL_COUNTS[self._settings["channels"]],
            self._settings["crop_height"],
            self._settings["crop_width"],
        )
        return sum(map(len, self.files)) + 4 * math.prod(shape)

    def for_shadow(self, shadow: Target) -> Self:
        """The shadow uses its own preprocessing, as its callers would get."""
        return replace(self, target=shadow)

    def run(self, runs: Runs) -> list[Any]:
        outputs = self._run_all(runs)
        if self._embedding and self._embedding in self.output_names:
            check_embeddings(outputs[self.output_names.index(self._embedding)], "image {}")
        return outputs

    def _run_all(self, runs: Runs) -> list[Any]:
        target, parts = self.target, []
        step = GPU_IMAGES_A_RUN if runs.on_gpu else CPU_IMAGES_A_RUN
        memory.hold(held := self.memory())
        step = 1 if target.takes_one_row(self._settings["input"]) else step
        for start in range(0, self._count, step):
            places = range(start, min(start + step, self._count))
            outputs = runs.run({self._settings["input"]: self._batch(places)}, self.output_names)
            needed = sum(map(memory_to_dump, outputs)) * self._count // len(places)
            check_reply_size(needed, target.reply_limit)
            if self._count == 1:
                return outputs
            for name, output in zip(self.output_names, outputs, strict=True):
                if not isinstance(output, np.ndarray) or output.shape[:1] != (len(places),):
                    raise BadRequest(f"output {quote(name)} has no row for each image; send one")
            parts.append(outputs)
            memory.hold(held + 2 * len(parts) * sum(map(memory_of, outputs)))
        try:
            return [np.concatenate(pieces) for pieces in zip(*parts, strict=True)]
        except ValueError:
            raise BadRequest("the outputs' shapes differ from image to image; send one") from None

    def _batch(self, places: range) -> Array:
        settings = self._settings
        channels = CHANNEL_COUNTS[settings["channels"]]
        shape = len(places), channels, settings["crop_height"], settings["crop_width"]
        batch = np.empty(shape, np.float32)
        for planes, at in zip(batch, places, strict=True):
            with blaming(f"image {at}"):
                image = pixels.open_image(self.files[at], self.target.pixel_limit)
                # A file of a few bytes can decode to a gigabyte.
                with memory.working(pixels.memory_to_decode(image)):
                    pixels.fill(planes, image, settings)
        batch = batch.transpose(0, 2, 3, 1) if settings["channels_last"] else batch
        element = self.target.signature.inputs[settings["input"]].element
        return np.ascontiguousarray(batch, element.dtype)

    def preview(self, outputs: Sequence[Any]) -> Preview:
        if self.top:
            return Preview(predictions=self._predictions(outputs[0])[0])
        return Preview(dict(zip(self.output_names, outputs, strict=True)))

    def encode(self, outputs: Sequence[Any]) -> bytes:
        if self.top:
            return dumps({"predictions": self._predictions(outputs[0])})
        return dumps(dict(zip(self.output_names, outputs, strict=True)))

    def _predictions(self, output: Array) -> list[list[dict[str, object]]]:
        settings = self._settings
        rows = output.astype(np.float64).reshape(self._count, -1)
        labels = self.target.labels(self.output_names[0])
        if labels and len(labels) != rows.shape[1]:
            raise BadRequest(
                f"the version has {len(labels)} labels, and the model has "
                f"{rows.shape[1]} classes, so they cannot be matched"
            )
        best = np.argsort(-rows, axis=1, kind="stable")[:, : self.top]
        every_score = _scores(rows, settings["scores"])
        if (has_nan := np.isnan(every_score).any(axis=1)).any():
            raise BadRequest(f"image {has_nan.argmax()}: its scores have NaN, and cannot be ranked")
        scores = np.take_along_axis(every_score, best, axis=1)
        return [
            [
                {"label": labels[index] if labels else None, "index": index, "score": score}
                for index, score in zip(*pair, strict=True)
            ]
            for pair in zip(best.tolist(), scores.tolist(), strict=True)
        ]


@np.errstate(all="ignore")
def _scores(rows: Array, kind: str) -> Array:
    if kind == "softmax":
        rows = np.exp(rows - rows.max(1, keepdims=True))
        return np.asarray(rows / rows.sum(1, keepdims=True))
    return 1 / (1 + np.exp(-rows)) if kind == "sigmoid" else rows
