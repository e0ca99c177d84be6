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
