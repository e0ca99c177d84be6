"""What every request of images shares: its files, and how they become runs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from PIL import Image

from inference.codecs.exchange import Runs, Target, check_reply_size
from inference.codecs.json.budget import memory_of
from inference.codecs.json.writer import memory_to_dump
from inference.errors import BadRequest, blaming
from inference.schema.element_types import Array
from inference.system import memory
from inference.tasks.image import decoding, pixels
from inference.tasks.image.settings import CHANNEL_COUNTS, ImageSettings, InputSettings
from inference.tasks.task import Preview, TaskExchange
from inference.wording import quote

# Batches do not speed up a CPU's convolutions, and would keep other requests waiting.
CPU_IMAGES_A_RUN, GPU_IMAGES_A_RUN = 1, 32


def label_of(item: Mapping[str, Any]) -> str:
    """Hugging Face's clients need a name, and transformers makes up this one."""
    return str(item["label"] or f"LABEL_{item['index']}")


@dataclass
class ImageExchange[Settings: InputSettings](TaskExchange):
    settings_of: Callable[[Target], Settings]
    target: Target
    files: Sequence[bytes]
    options: Mapping[str, Any]  # They have been cleaned.
    is_list: bool = True  # If one image has come by itself, its answer is not in a list either.

    def __post_init__(self) -> None:
        self._settings = self.settings_of(self.target)

    def count_rows(self, target: Target) -> int:
        return len(self.files)

    def for_shadow(self, shadow: Target) -> Self:
        """The shadow uses its own preprocessing, as its callers would get."""
        return replace(self, target=shadow)

    @contextmanager
    def _decoded(self, at: int, more_memory: int = 0) -> Iterator[Image.Image]:
        file, limit, mode = self.files[at], self.target.pixel_limit, pixels.mode_of(self._settings)
        with blaming(f"image {at}"), decoding.decoded(file, limit, mode, more_memory) as image:
            yield image

    def _check_headers(self) -> None:
        """An image that is over a limit is refused before those ahead of it have been run."""
        for at, file in enumerate(self.files[1:], 1):
            with blaming(f"image {at}"):
                decoding.read_header(file, self.target.pixel_limit)

    def _as_sent(self, answers: Sequence[object] | Array) -> object:
        return answers if self.is_list else answers[0]

    def _with_picture(self, preview: Preview) -> Preview:
        picture, size = decoding.thumbnail(self.files[0], self.target.pixel_limit)
        return replace(preview, picture=picture, picture_size=size)


class CroppedImages(ImageExchange[ImageSettings]):
    """Images that are all brought to one size, so that they can share a run."""

    def memory(self) -> int:
        return sum(map(len, self.files)) + 4 * int(np.prod(self._shape()))

    def _shape(self) -> tuple[int, int, int]:
        settings = self._settings
        channels = CHANNEL_COUNTS[settings["channels"]]
        return channels, settings["crop_height"], settings["crop_width"]

    def _run_all(
        self,
        runs: Runs,
        names: Sequence[str],
        reduce: Callable[[Array], Array] = lambda output: output,
    ) -> list[Any]:
        """Returns these outputs with a row for each image. `reduce` is applied after each run."""
        target, count, parts = self.target, len(self.files), []
        name = self._settings["input"]
        step = GPU_IMAGES_A_RUN if runs.on_gpu else CPU_IMAGES_A_RUN
        step = 1 if target.takes_one_row(name) else step
        memory.hold(held := self.memory())
        self._check_headers()
        for start in range(0, count, step):
            places = range(start, min(start + step, count))
            outputs = list(map(reduce, runs.run({name: self._batch(places)}, names)))
            needed = sum(map(memory_to_dump, outputs)) * count // len(places)
            check_reply_size(needed, target.reply_limit)
            if count == 1:
                return outputs
            for each, output in zip(names, outputs, strict=True):
                if not isinstance(output, np.ndarray) or output.shape[:1] != (len(places),):
                    raise BadRequest(f"output {quote(each)} has no row for each image; send one")
            parts.append(outputs)
            memory.hold(held + 2 * len(parts) * sum(map(memory_of, outputs)))
        try:
            return [np.concatenate(pieces) for pieces in zip(*parts, strict=True)]
        except ValueError:
            raise BadRequest("the outputs' shapes differ from image to image; send one") from None

    def _batch(self, places: range) -> Array:
        settings = self._settings
        batch = np.empty((len(places), *self._shape()), np.float32)
        for planes, at in zip(batch, places, strict=True):
            with self._decoded(at) as image:
                pixels.fill(planes, pixels.resize_and_crop(image, settings), settings)
        return pixels.as_input(batch, self.target.signature.inputs[settings["input"]], settings)
