"""The task of finding objects in images."""

from collections.abc import Mapping, Sequence
from typing import Any

from inference.codecs.exchange import Target
from inference.codecs.json.writer import dumps
from inference.errors import LoadFailed
from inference.schema.option_kinds import Group
from inference.schema.signature import Signature
from inference.tasks.detection import settings, yolo_metadata
from inference.tasks.detection.exchange import Detections
from inference.tasks.detection.layouts import may_be_detector
from inference.tasks.files import PREPROCESSOR, Folder
from inference.tasks.heads import names_head
from inference.tasks.image.decoding import IMAGE_START, MEDIA_TYPES
from inference.tasks.image.encodings import MOST_IMAGES, read_images
from inference.tasks.image.settings import BOXES
from inference.tasks.image.task import PROMPT, SAMPLE_FILE
from inference.tasks.task import FileInput, Reworded, SampleCall, Task, TaskExchange, task_address


class DetectionTask(Task):
    name = "detection"
    noun = "images to find objects in"
    kind = "an object detector"
    file = PREPROCESSOR
    lacking = f"it is not a DETR with a {PREPROCESSOR} or a YOLO, and has no detection settings"
    stated = settings.STATED
    parameters = Group(fields=settings.CHOOSING)
    file_input = FileInput(IMAGE_START, MEDIA_TYPES, MOST_IMAGES, parameters)
    prompt = PROMPT

    def is_indicated(self, folder: Folder, signature: Signature) -> bool:
        if BOXES in signature.outputs or names_head(folder, "ForObjectDetection"):
            return super().is_indicated(folder, signature)
        try:
            return bool(yolo_metadata.read(folder, signature))
        except LoadFailed:  # That is no reason to refuse the model, and `detect` will report it.
            return True

    def detect(
        self, folder: Folder, signature: Signature, stated: Mapping[str, Any]
    ) -> settings.DetectionSettings:
        return settings.resolve(folder, signature, stated)

    def decode_inputs(
        self, target: Target, inputs: Any, parameters: Mapping[str, Any]
    ) -> Detections:
        files = read_images(inputs, "inputs")
        return Detections(self.settings_of, target, files, parameters, isinstance(inputs, list))

    def decode_files(
        self, target: Target, files: Sequence[bytes], options: Mapping[str, Any]
    ) -> TaskExchange:
        return Reworded(Detections(self.settings_of, target, files, options), _write_detections)

    def usage(self, model: str, version: str) -> str:
        return f"images at {task_address(model, version)}"

    def sample_call(self, target: Target) -> SampleCall:
        path = f"{task_address(target.model, target.version)}?threshold=0.5"
        return SampleCall("to find objects", path, file=SAMPLE_FILE)

    def may_suit(self, signature: Signature) -> bool:
        return may_be_detector(signature)


def _write_detections(detections: Detections, outputs: Sequence[Any]) -> bytes:
    return dumps({"detections": list(map(detections.objects, outputs))})


DETECTION = DetectionTask()
