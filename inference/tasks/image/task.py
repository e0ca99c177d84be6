"""The task of classifying or embedding images."""

import io
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from inference.codecs.exchange import Runs, Target
from inference.codecs.json.writer import dumps
from inference.errors import BadRequest
from inference.schema.element_types import Array
from inference.schema.option_kinds import Choice, Flag, Group, Whole
from inference.schema.signature import Signature
from inference.tasks.files import PREPROCESSOR, Folder
from inference.tasks.image import settings
from inference.tasks.image.classes import USUAL_TOP, ImageClasses
from inference.tasks.image.decoding import FORMAT_NAMES, IMAGE_START, MEDIA_TYPES
from inference.tasks.image.embeddings import ImageEmbeddings
from inference.tasks.image.encodings import MOST_IMAGES, read_images
from inference.tasks.image.exchange import CroppedImages
from inference.tasks.image.outputs import ImageOutputs
from inference.tasks.scores import ACTIVATIONS
from inference.tasks.task import FileInput, Reworded, SampleCall, Task, TaskExchange, task_address

OPTIONS = Group(fields={"top": Whole("Give each image's best classes, and not the outputs.", 1)})
FOR_CLASSES = {
    "top_k": Whole(f"How many of the best classes to give. By default {USUAL_TOP}.", 1),
    "function_to_apply": Choice("By default the version's.", ACTIVATIONS),
}
FOR_EMBEDDINGS = {
    "normalize": Flag("Scale each embedding to a length of 1. By default the version's setting."),
    "dimensions": Whole("Keep only the first so many, for a model trained for that.", 1),
}
PROMPT = f"Drop or choose a {FORMAT_NAMES}."
SAMPLE_FILE = "image=@photo.jpg"
PROBES, PROBE_EDGE = 12, 256


class ImageTask(Task):
    name = "image"
    noun = "images"
    kind = "an image classifier or embedder"
    file = PREPROCESSOR
    lacking = f"it has no {PREPROCESSOR}, and no image settings"
    stated = settings.STATED
    file_input = FileInput(IMAGE_START, MEDIA_TYPES, MOST_IMAGES, OPTIONS)
    parameters = Group(fields=FOR_CLASSES | FOR_EMBEDDINGS)
    prompt = PROMPT

    def is_indicated(self, folder: Folder, signature: Signature) -> bool:
        return super().is_indicated(folder, signature) and not settings.is_detr(folder, signature)

    def detect(
        self, folder: Folder, signature: Signature, stated: Mapping[str, Any]
    ) -> settings.ImageSettings:
        return settings.resolve(folder, signature, stated)

    def decode_files(
        self, target: Target, files: Sequence[bytes], options: Mapping[str, Any]
    ) -> TaskExchange:
        if "top" not in options:
            return ImageOutputs(self.settings_of, target, files, {})
        classes = ImageClasses(self.settings_of, target, files, {"top_k": options["top"]})
        return Reworded(classes, _write_predictions)

    def decode_inputs(
        self, target: Target, inputs: Any, parameters: Mapping[str, Any]
    ) -> CroppedImages:
        """A model that has neither classes nor an embedding answers with its outputs."""
        found = self.settings_of(target)
        kind: type[CroppedImages] = ImageOutputs
        if parameters.keys() & FOR_CLASSES and parameters.keys() & FOR_EMBEDDINGS:
            raise BadRequest("parameters: some are for classes, and others for embeddings")
        if parameters.keys() & FOR_EMBEDDINGS:
            kind = ImageEmbeddings
        elif parameters or found["output"]:
            kind = ImageClasses
        elif self.embeds(found):
            kind = ImageEmbeddings
        files = read_images(inputs, "inputs")
        return kind(self.settings_of, target, files, parameters, isinstance(inputs, list))

    def embed(
        self, target: Target, inputs: Any, where: str, dimensions: int | None = None
    ) -> ImageEmbeddings:
        """`inputs` is unchecked JSON, which messages call `where`."""
        self.settings_of(target)
        files = read_images(inputs, where)
        return ImageEmbeddings(self.settings_of, target, files, {"dimensions": dimensions})

    def usage(self, model: str, version: str) -> str:
        return f"images at {task_address(model, version)}"

    def sample_call(self, target: Target) -> SampleCall:
        path = task_address(target.model, target.version)
        return SampleCall("with an image", path, file=SAMPLE_FILE)

    def may_suit(self, signature: Signature) -> bool:
        return any(len(port.shape or ()) == 4 for port in signature.inputs.values())

    def embeds(self, settings: Mapping[str, Any]) -> bool:
        return bool(settings.get("embedding"))

    def embed_probes(self, target: Target, runs: Runs) -> Array:
        found, files = self.settings_of(target), list(_probes())
        if found.get("pooling"):
            return np.asarray(self.embed(target, files, "probes").run(runs)[0])
        at = target.signature.output_names.index(found["embedding"])  # Its callers pool it.
        return np.asarray(self.decode_files(target, files, {}).run(runs)[at]).reshape(PROBES, -1)


def _write_predictions(classes: ImageClasses, outputs: Sequence[Any]) -> bytes:
    return dumps({"predictions": classes.predictions(outputs)})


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
