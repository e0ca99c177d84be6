from contextlib import suppress

import numpy as np
from hypothesis import strategies as st
from PIL import Image

from inference.errors import BadRequest, TooLarge
from inference.tasks.image import decoding, pixels
from tests.support.properties import for_all
from tests.support.samples import saved

SETTINGS = {
    "shortest_edge": 5,
    "crop_height": 4,
    "crop_width": 4,
    "resample": "bicubic",
    "channels": "rgb",
    "rescale": 1,
    "mean": [0],
    "std": [1],
}


@for_all(st.integers(10, 300), st.integers(10, 300), st.sampled_from(["bilinear", "lanczos"]))
def test_the_crop_is_exactly_that_of_the_whole_image_resized(width, height, resample):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8))
    settings = {"shortest_edge": 37, "crop_height": 24, "crop_width": 30, "resample": resample}
    size = [int(37 * side / min(width, height)) for side in image.size]
    whole = np.asarray(image.resize(size, Image.Resampling[resample.upper()]))
    x, y = (size[0] - 30) // 2, (size[1] - 24) // 2
    np.testing.assert_equal(
        np.asarray(pixels.resize_and_crop(image, settings)), whole[y : y + 24, x : x + 30]
    )


def test_a_strip_gives_its_middle():
    strip = Image.new("L", (60_000, 2))
    strip.paste(200, (29_990, 0, 30_010, 2))
    for image in (strip, strip.transpose(Image.Transpose.TRANSPOSE)):
        assert np.asarray(pixels.resize_and_crop(image, SETTINGS)).tolist() == [[200] * 4] * 4


@for_all(
    st.sampled_from(["JPEG", "PNG", "WEBP", "AVIF"]),
    st.lists(st.tuples(st.floats(0, 0.999), st.integers(0, 255)), max_size=4),
    st.floats(0.5, 1.5),
)
def test_a_damaged_image_is_decoded_or_refused_and_nothing_else(kind, changes, share):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "A camera"
    content = bytearray(saved(Image.linear_gradient("L").resize((12, 9)), kind, exif=exif))
    for place, value in changes:
        content[int(place * len(content))] = value
    planes = np.full((3, 4, 4), -1, np.float32)
    with suppress(BadRequest, TooLarge):
        with decoding.decoded(bytes(content[: int(share * len(content))]), 10**6) as image:
            pixels.fill(planes, pixels.resize_and_crop(image, SETTINGS), SETTINGS)
        assert planes.min() >= 0
