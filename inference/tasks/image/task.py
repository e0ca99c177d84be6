"""The task of answering image files."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from inference.codecs.exchange import Runs, Target
from inference.schema.element_types import Array
from inference.schema.option_kinds import Group, Whole
from inference.schema.signature import Signature
from inference.tasks.files import PREPROCESSOR, Folder
from inference.tasks.image import settings
from inference.tasks.image.exchange import Images
from inference.tasks.image.pixels import IMAGE_START
from inference.tasks.task import FileInput, SampleCall, Task

OPTIONS = Group(fields={"top": Whole("Give each image's best classes, and not the outputs.", 1)})
MOST_IMAGES = 256
TOP_SHOWN = 5
PROBES, PROBE_EDGE = 12, 256


class ImageTask(Task):
    name = "image"
    noun = "images"
    file = PREPROCESSOR
    lacking = f"it has no {PREPROCESSOR}, and no image settings"
    stated = settings.STATED
    file_input = FileInput(IMAGE_START, "image/jpeg,image/png,image/webp", MOST_IMAGES, OPTIONS)
    prompt = "Drop or choose a JPEG, PNG or WebP."

    def detect(
        self, folder: Folder, signature: Signature, stated: Mapping[str, Any]
    ) -> settings.ImageSettings:
        return settings.resolve(folder, signature, stated)

    def decode_files(
        self, target: Target, files: Sequence[bytes], options: Mapping[str, Any]
    ) -> Images:
        return Images(self.settings_of, target, files, options.get("top"))

    def usage(self, model: str, version: str) -> str:
        return f"images at /api/sessions/{model}/{version}"

    def sample_call(self, target: Target) -> SampleCall:
        query = f"?top={TOP_SHOWN}" if self.settings_of(target)["output"] else ""
        path = f"/api/sessions/{target.model}/{target.version}{query}"
        return SampleCall("with an image", path, file="image=@photo.jpg")

    def try_out(self, target: Target, body: bytes) -> Images:
        options = {"top": TOP_SHOWN} if self.settings_of(target)["output"] else {}
        return self.decode_files(target, [body], options)

    def may_suit(self, signature: Signature) -> bool:
        return any(len(port.shape or ()) == 4 for port in signature.inputs.values())

    def embeds(self, settings: Mapping[str, Any]) -> bool:
        return bool(settings.get("embedding"))

    def embed_probes(self, target: Target, runs: Runs) -> Array:
        images = self.decode_files(target, list(_probes()), {})
        at = images.output_names.index(self.settings_of(target)["embedding"])
        return np.asarray(images.run(runs)[at]).reshape(PROBES, -1)


def _probes() -> Iterator[bytes]:
    """Yields images of coloured patches, from a few large ones to many small ones."""
    random = np.random.default_rng(0)
    for number in range(PROBES):
        patches = random.integers(0, 256, (2 + number, 2 + number, 3), np.uint8)
        resample = Image.Resampling.BICUBIC if number % 2 else Image.Resampling.NEAREST
        file = io.BytesIO()
        Image.fromarray(patches).resize((PROBE_EDGE, PROBE_EDGE), resample).save(file, "PNG")
        yield file.getvalue()


IMAGE = ImageTask()
