"""make reference: records what transformers and OpenCV make of the photos."""

import base64
import io
import json
import tempfile
import zlib
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import torch
from PIL import Image
from transformers import AutoImageProcessor, pipeline

from tests.support import image_samples, samples

recorded = {}
china = Image.open(io.BytesIO(samples.pictures()[0]))
recorded["opencv"] = [
    zlib.crc32(cv2.resize(np.asarray(image), size))
    for image in (china, china.convert("L"))
    for size in image_samples.OPENCV_SIZES
]

logits, boxes = map(torch.from_numpy, image_samples.made_up_outputs())
for name, config in image_samples.DETECTORS.items():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "preprocessor_config.json").write_text(json.dumps(config))
        processor = AutoImageProcessor.from_pretrained(folder, backend="pil")
    inputs = [processor(china.resize(size))["pixel_values"][0] for size in image_samples.SIZES]
    recorded[f"{name}: shapes"] = [each.shape for each in inputs]
    recorded[f"{name}: values"] = np.ravel(inputs[1])[:: image_samples.EVERY]
    outputs = SimpleNamespace(logits=logits, pred_boxes=boxes)
    (found,) = processor.post_process_object_detection(outputs, 0.5, [china.size[::-1]])
    columns = [found["labels"], found["scores"], found["boxes"]]
    recorded[f"{name}: objects"] = np.column_stack(columns).astype(np.float32)


def answers(task, model, **parameters):
    """The pipeline opens each file itself, and so it is the one that turns a photo upright."""
    repository = image_samples.REAL[model]
    processor = AutoImageProcessor.from_pretrained(repository, backend="pil")
    run = pipeline(task, repository, image_processor=processor)
    return [run(base64.b64encode(each).decode(), **parameters) for each in image_samples.photos()]


recorded["dinov2"] = np.float32(answers("image-feature-extraction", "dinov2", pool=True))[:, 0]
recorded["resnet50"] = json.dumps(answers("image-classification", "resnet50")).encode()
objects = answers("object-detection", "detr", threshold=image_samples.THRESHOLD)
recorded["detr"] = json.dumps(objects).encode()
np.savez_compressed(image_samples.REFERENCE, **recorded)
