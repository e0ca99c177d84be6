import json
from contextlib import suppress

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from inference.codecs.sessions import SessionsExchange
from inference.errors import BadRequest, TooLarge
from inference.schema.element_types import BY_NAME
from inference.schema.signature import Port, Signature
from inference.tasks.image import pixels
from inference.tasks.text import tokens
from tests.support.samples import saved

CELLS = {
    "float32": st.none() | st.floats(width=32) | st.integers(-9, 9),
    "int64": st.integers(-(2**63), 2**63 - 1),
    "string": st.text(),
    "boolean": st.booleans(),
}
ANY_CELL = st.one_of(*CELLS.values(), st.just([1]), st.just({}))


@given(st.lists(st.integers(1, 600), min_size=1), st.booleans(), st.booleans())
def test_each_text_is_in_one_run_with_little_padding(lengths, on_gpu, may_pad):
    groups = tokens.group_by_length(lengths, on_gpu, may_pad, one_row=False)
    assert sorted(at for group in groups for at in group) == list(range(len(lengths)))
    for group in groups:
        own = [lengths[at] for at in group]
        assert own[0] == max(own)
        assert own[0] * len(own) - sum(own) <= may_pad * (1024 if on_gpu else 16)
        assert own[0] * len(own) <= (16_384 if on_gpu else 1024)


def decoded(signature, body):
    try:
        tensors = SessionsExchange(signature, json.dumps(body).encode()).tensors
    except BadRequest:
        return None
    return {name: (each.dtype, each.shape, repr(each.tolist())) for name, each in tensors.items()}


@given(st.data(), st.lists(st.sampled_from(list(CELLS)), min_size=1, max_size=6), st.booleans())
def test_a_table_means_what_its_columns_mean_as_tensors(data, kinds, has_strays):
    ports = {f"c{at}": Port(f"c{at}", BY_NAME[kind], (None, 1)) for at, kind in enumerate(kinds)}
    row = {
        name: ANY_CELL if has_strays else CELLS[port.element.name] for name, port in ports.items()
    }
    rows = data.draw(st.lists(st.fixed_dictionaries(row), min_size=1, max_size=4))
    order, signature = data.draw(st.permutations(list(ports))), Signature(ports, {})
    expected = decoded(signature, {name: [[row[name]] for row in rows] for name in ports})
    assert has_strays or expected
    assert decoded(signature, rows) == expected
    split = {"columns": order, "data": [[row[name] for name in order] for row in rows]}
    assert decoded(signature, split) == expected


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


@given(
    st.sampled_from(["JPEG", "PNG", "WEBP"]),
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
        image = pixels.open_image(bytes(content[: int(share * len(content))]), 10**6)
        pixels.fill(planes, image, SETTINGS)
        assert planes.min() >= 0
