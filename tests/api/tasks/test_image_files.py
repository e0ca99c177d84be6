"""How the files of a request become pixels."""

import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from benchmarks import models as bench_models
from tests.support import models, samples
from tests.support.clients import ok, refused
from tests.support.images import RED, send, serve
from tests.support.samples import saved


@pytest.fixture(scope="module")
def echo(api):
    """Gives an image as the model got it, 8 by 8, with its channels last and from 0 to 255."""
    name = serve(api, models.identity(shape=["N", 3, 8, 8]))
    return lambda image: np.array(ok(send(api, name, image))["y"][0]).transpose(1, 2, 0) * 255


@pytest.fixture(scope="module")
def colours(api):
    return serve(api, models.mean_colour(), labels_txt="\ufeffred\r\ngreen\r\nblue\r\n")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "AVIF"])
def test_a_phone_s_rotation_is_applied(echo, kind):
    upright = Image.new("RGB", (64, 96), "blue")
    upright.paste("red", (0, 0, 32, 48))
    exif = Image.Exif()
    exif[0x0112] = 6
    found = echo(saved(upright.transpose(Image.Transpose.ROTATE_90), kind, exif=exif, quality=95))
    np.testing.assert_allclose(
        found[::7, ::7], [[[255, 0, 0], [0, 0, 255]], [[0, 0, 255]] * 2], atol=6
    )


@pytest.mark.parametrize(
    ("image", "colour"),
    [
        (saved(Image.new("L", (9, 9), 100), "JPEG"), [100] * 3),
        (saved(Image.new("1", (9, 9), 1)), [255] * 3),
        (saved(Image.new("I;16", (9, 9), 100 * 257)), [100] * 3),
        (saved(Image.new("RGBA", (9, 9), (255, 0, 0, 51))), [255, 204, 204]),
        (saved(Image.new("RGBA", (9, 9), (9, 9, 9, 0)), "WEBP", lossless=True), [255] * 3),
        (saved(Image.new("LA", (9, 9), (0, 51))), [204] * 3),
        (saved(Image.new("P", (9, 9), (1, 2, 3)), transparency=0), [255] * 3),
        (saved(Image.new("P", (9, 9), (10, 20, 30))), [10, 20, 30]),
        (saved(Image.new("CMYK", (9, 9), (255, 0, 255, 0)), "JPEG"), [0, 255, 0]),
    ],
    ids=["grey", "1 bit", "16 bits", "alpha", "clear", "grey alpha", "keyed", "palette", "CMYK"],
)
def test_every_mode_has_its_right_colour_on_white(echo, image, colour):
    np.testing.assert_allclose(echo(image), np.broadcast_to(colour, (8, 8, 3)), atol=1)


def test_no_part_of_a_form_is_passed_over(api, colours):
    def form(*dispositions, end=b"--x--"):
        parts = (
            b"--x\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n" % (each, RED)
            for each in dispositions
        )
        headers = {"Content-Type": "multipart/form-data; boundary=x"}
        return api.post(
            f"/api/sessions/{colours}/1", content=b"".join(parts) + end, headers=headers
        )

    good = b'name="a"; filename="a.png"'
    assert len(ok(form(good, good))["logits"]) == 2
    for odd in (b'name="a"; filename="photos/"', b'filename="a.png"', b'name="a"'):
        refused(form(good, odd, good), 400, "a name and a filename")
    refused(form(good, end=b"--x\r\nContent-Dis"), 400, "cut short")


def test_every_orientation_is_pillow_s_even_beside_a_mistyped_tag(echo):
    picture = Image.open(io.BytesIO(samples.pictures()[2]))
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112], exif[0x011A] = orientation, 72.0
        content = saved(picture, "JPEG", exif=exif)
        upright = saved(ImageOps.exif_transpose(Image.open(io.BytesIO(content))))
        mistyped = content.replace(b"\x01\x1a\0\x05", b"\x01\x31\0\x05")  # a fraction for a name
        assert mistyped != content
        np.testing.assert_array_equal(echo(mistyped), echo(upright))


def test_bad_images_are_refused_with_the_cause(api, colours):
    photo = bench_models.photo("flower")
    refused(send(api, colours, RED, photo[: len(photo) // 2]), 400, "image 1", "truncated")
    refused(send(api, colours, RED, b"hello"), 400, "image 1", "JPEG, PNG, WebP, AVIF or HEIC")
    refused(send(api, colours, saved(Image.new("L", (2, 2)), "GIF")), 400, "got GIF")
    refused(send(api, colours, saved(Image.new("1", (9000, 9000)))), 413, "--image-pixel-limit")
    layered = saved(Image.new("L", (8, 8)), "JPEG", progressive=True)
    endless = layered[:-2] + layered[layered.rindex(b"\xff\xda") : -2] * 99 + layered[-2:]
    refused(send(api, colours, endless), 413, "64 scans")
    refused(send(api, colours, *[RED] * 257), 413, "256 images")
    refused(send(api, colours, RED, top=0), 400, "top")
    refused(send(api, colours, RED, top_k=1), 400, "'top'")
    refused(send(api, api.serve(models.times(2)), RED), 400, "preprocessor_config.json")
    refused(send(api, colours, saved(Image.new("1", (1, 70_000)))), 413, "a side of")
    ok(send(api, colours, saved(Image.new("1", (1, 60_000)))))
