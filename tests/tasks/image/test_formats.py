"""AVIF, and HEIC as a phone writes it: in tiles, lying on its side, or with ten bits."""

import struct
import sys

import numpy as np
import pytest
from PIL import Image

from inference.errors import BadRequest, TooLarge
from inference.system.memory import HOLDING, Holding, MemoryAccount
from inference.tasks.image import decoding, heic
from tests.support.image_samples import DATA
from tests.support.samples import saved

# Upright, it is blue and 128 by 192, with a red quarter at the top left.
TURNED = (DATA / "photos" / "turned-tiles.heic").read_bytes()
CLEAR = (DATA / "photos" / "ten-bits-clear.heic").read_bytes()  # red, and a fifth opaque
AVIF = saved(Image.new("RGB", (700, 600), "red"), "AVIF", speed=10)


def pixels(content, limit=10**6):
    with decoding.decoded(content, limit) as image:
        return np.asarray(image)


def with_size(content, old, new):
    before, after = (b"ispe\0\0\0\0" + struct.pack(">II", *each) for each in (old, new))
    assert before in content
    return content.replace(before, after)


def test_a_heic_is_turned_once_though_both_its_boxes_and_its_exif_say_so():
    found = pixels(TURNED)
    assert found.shape == (192, 128, 3)
    red, blue = [255, 0, 0], [0, 0, 255]
    np.testing.assert_allclose(found[10::170, 10::110], [[red, blue], [blue, blue]], atol=4)
    assert "pillow_heif" not in sys.modules


def test_a_heic_of_ten_bits_has_its_right_colour_on_white():
    np.testing.assert_allclose(pixels(CLEAR)[5, 5], [255, 204, 204], atol=2)


@pytest.mark.parametrize("content", [TURNED, AVIF], ids=["HEIC", "AVIF"])
def test_too_many_pixels_are_refused_from_the_header(content):
    with pytest.raises(TooLarge, match="--image-pixel-limit"):
        decoding.read_header(content, 20_000)


@pytest.mark.parametrize("content", [TURNED, AVIF], ids=["HEIC", "AVIF"])
def test_a_file_that_is_cut_short_is_refused(content):
    for length in (40, *range(len(content) - 260, len(content) - 19, 5)):
        with pytest.raises(BadRequest, match="damaged"):
            pixels(content[:length])


def test_a_header_cannot_hide_the_pixels_from_the_limit():
    with pytest.raises(BadRequest, match="damaged"):
        pixels(with_size(AVIF, (700, 600), (8, 8)), 1000)
    with pytest.raises(BadRequest, match="damaged"):
        pixels(with_size(CLEAR, (64, 64), (8, 8)), 1000)


def test_the_memory_is_counted_while_the_pixels_are_in_use():
    account = MemoryAccount(2**27)
    with HOLDING.set(Holding(account)), decoding.decoded(AVIF, 10**6):
        assert account.working == 28 * 700 * 600
    assert account.working == 0


def test_a_decoder_that_takes_too_much_costs_only_its_request(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(heic, "CHILD_BYTES", 1)
        with pytest.raises(BadRequest, match="more time or memory"):
            heic.decode(TURNED, 10**6, 0)
    assert heic.decode(TURNED, 10**6, 0).size == (128, 192)
