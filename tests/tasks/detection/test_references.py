"""Images are prepared, and outputs are read, as transformers and OpenCV were recorded to do it."""

import io
import zlib

import numpy as np
import pytest
from PIL import Image

from inference.schema.element_types import BY_NAME
from inference.schema.signature import Port
from inference.tasks.detection import fitting
from inference.tasks.detection.task import DETECTION
from tests.support import image_samples, samples
from tests.tasks.versions import Runs, target

RECORDED = dict(np.load(image_samples.REFERENCE))
CHINA = Image.open(io.BytesIO(samples.pictures()[0]))
ANY_SIZE = Port("pixel_values", BY_NAME["float32"], ("N", 3, "H", "W"))
OUTPUTS = {"logits": ("N", 120, 5), "pred_boxes": ("N", 120, 4)}


@pytest.mark.parametrize("name", image_samples.DETECTORS)
def test_each_processor_of_transformers(settings, name):
    files = {"preprocessor_config.json": image_samples.DETECTORS[name]}
    found = settings("detection", ANY_SIZE, OUTPUTS, files, {})
    shapes = [(3, *fitting.plan(size, found).padded[::-1]) for size in image_samples.SIZES]
    np.testing.assert_array_equal(shapes, RECORDED[f"{name}: shapes"])
    given = []

    def model(tensors, names):
        given.append(tensors["pixel_values"])
        return image_samples.made_up_outputs()

    photos = [samples.saved(CHINA.resize(image_samples.SIZES[1])), samples.pictures()[0]]
    exchange = DETECTION.decode_call(target(ANY_SIZE, OUTPUTS, detection=found), photos, {})
    objects = image_samples.as_rows(exchange.answer(exchange.run(Runs(model)))[1])
    values = given[0].ravel()[:: image_samples.EVERY]
    np.testing.assert_allclose(values, RECORDED[f"{name}: values"], atol=1e-5)
    expected = RECORDED[f"{name}: objects"]
    np.testing.assert_allclose(objects[:, :2], expected[:, :2], atol=1e-6)
    np.testing.assert_allclose(objects[:, 2:], expected[:, 2:], atol=1)


def test_yolo_s_resizing_gives_just_the_values_of_opencv():
    found = [
        zlib.crc32(fitting.apply(image, fitting.Fit(image.size, size, size), "opencv").tobytes())
        for image in (CHINA, CHINA.convert("L"))
        for size in image_samples.OPENCV_SIZES
    ]
    assert found == RECORDED["opencv"].tolist()
