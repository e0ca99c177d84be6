import base64

import pytest
from hypothesis import strategies as st

from inference.errors import BadRequest, TooLarge
from inference.tasks.image.encodings import read_images
from tests.support.properties import for_all
from tests.tasks.versions import PICTURE

ENCODED = base64.b64encode(PICTURE).decode()


@for_all(st.binary(max_size=200))
def test_every_way_of_writing_base64_gives_the_file(rest):
    file = b"\xff\xd8" + rest
    plain = base64.b64encode(file).decode()
    forms = [
        file,
        plain,
        plain.rstrip("="),
        base64.urlsafe_b64encode(file).decode(),
        base64.encodebytes(file).decode().replace("\n", "\r\n"),
        f"data:image/jpeg;base64,{plain}",
        f" DATA:application/octet-stream;name=a.jpg;BASE64,{plain}\n",
        {"image": plain},
        {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{plain}"}},
    ]
    assert read_images(forms, "inputs") == [file] * len(forms)


@pytest.mark.parametrize(
    "address",
    ["https://example.invalid/a.jpg", " HTTP://example.invalid", {"url": "s3://b/a"}, "file:a.jpg"],
)
def test_an_address_is_refused_with_the_reason(address):
    with pytest.raises(BadRequest, match=r"inputs\[1\]: this is an address.*fetches nothing"):
        read_images([ENCODED, address], "inputs")


@pytest.mark.parametrize(
    "value",
    [
        "",
        "a red bicycle",
        "photos/a.jpg",
        "data:image/png,abc",
        "é",
        f"{ENCODED}!",
        1,
        None,
        {},
        [[]],
    ],
)
def test_anything_else_is_refused_and_not_stored(value):
    with pytest.raises(BadRequest, match="expected an image as base64 or a data URL") as error:
        read_images(value, "inputs")
    assert error.value.without_values.endswith("data URL")


def test_there_are_limits_on_the_number():
    with pytest.raises(BadRequest, match="at least one image"):
        read_images([], "inputs")
    with pytest.raises(TooLarge, match="256 images"):
        read_images([ENCODED] * 257, "inputs")
