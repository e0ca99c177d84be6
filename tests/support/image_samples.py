"""The photos and made-up outputs whose right answers `make reference` has recorded."""

import io
from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image

from tests.support.samples import pictures, saved

DATA = Path(__file__).parents[1] / "data"
REFERENCE = DATA / "image-reference.npz"
REAL = {
    "detr": "facebook/detr-resnet-50",
    "dinov2": "facebook/dinov2-small",
    "resnet50": "microsoft/resnet-50",
}
# These photos have few of COCO's objects, so that only a low threshold gives much to compare.
THRESHOLD = 0.05
EVERY = 9973  # Of a detector's input, every so-manyth value is recorded.
_KINDS = ("Detr", "ConditionalDetr", "DeformableDetr", "RTDetr", "Yolos")
DETECTORS = {
    **{kind: {"image_processor_type": f"{kind}ImageProcessor"} for kind in _KINDS},
    "Detr, old": {"image_processor_type": "DetrImageProcessor", "size": 300, "max_size": 400},
}
SIZES = [(640, 480), (333, 500), (800, 800), (1000, 801), (2000, 150), (151, 1999), (1334, 667)]
OPENCV_SIZES = [(640, 427), (320, 214), (160, 107), (1001, 667), (1, 1)]


def photos():
    """As `pictures`, with another photo, a grey one, a strip, and two that lie on their side."""
    flower = files("sklearn.datasets.images").joinpath("flower.jpg").read_bytes()
    china, turned = Image.open(io.BytesIO(pictures()[0])), []
    for orientation, turn in ((6, Image.Transpose.ROTATE_90), (7, Image.Transpose.TRANSVERSE)):
        exif = Image.Exif()
        exif[0x0112] = orientation
        turned.append(saved(china.transpose(turn).crop((0, 0, 400, 70 * orientation)), exif=exif))
    others = [saved(china.convert("L")), saved(china.crop((0, 250, 640, 400)))]
    return [*pictures(), flower, *others, *turned]


def made_up_outputs():
    """Returns a DETR's logits and boxes, with more objects than some processors keep."""
    random = np.random.default_rng(0)
    logits = 3 * random.standard_normal((1, 120, 5), np.float32)
    return logits, random.random((1, 120, 4), np.float32)


def as_rows(objects):
    """Returns the class, score and corners of each object in Hugging Face's reply."""
    rows = [[int(each["label"][6:]), each["score"], *each["box"].values()] for each in objects]
    return np.reshape(rows, (-1, 6))
