import struct
from unittest import mock

import numpy as np
from hypothesis import strategies as st

from inference.codecs.v2 import binary
from inference.schema.element_types import BY_NAME
from inference.schema.packed_strings import PackedStrings
from tests.codecs.json.test_readers import outcome
from tests.support.properties import for_all

texts = st.text(max_size=3) | st.sampled_from(["", "\0", "a" * 256, "ž" * 300, "a\0\0\0b"])


def framed(strings):
    return b"".join(struct.pack("<I", len(raw)) + raw for raw in map(str.encode, strings))


@for_all(st.lists(texts))
def test_strings_are_written_the_same_together_as_one_by_one(strings):
    with mock.patch.multiple(binary, WORTH_NUMPY=1, STRINGS_AT_ONCE=4, MOST_AT_ONCE=400):
        assert binary.write_tensor(np.array(strings, object)) == framed(strings)


@st.composite
def nearly_framed(draw):
    """Some strings' bytes, of which up to two are changed or cut, and a count that may be off."""
    strings = draw(st.lists(st.text("až", max_size=3) | texts, min_size=1, max_size=5))
    raw = bytearray(framed(strings))
    for _ in range(draw(st.integers(0, 2))):
        at = draw(st.integers(0, len(raw) - 1))
        raw[at : at + 1] = draw(st.sampled_from([b"", b"\0", b"\1", b"\xc5", b"\0\0\0\0"]))
    return bytes(raw), max(1, len(strings) + draw(st.sampled_from([0, 0, 0, 1, -1])))


@for_all(nearly_framed())
def test_packed_strings_are_the_plain_ones_or_the_same_refusal(case):
    raw, count = case
    arguments = memoryview(raw), BY_NAME["string"], [count], "x"
    with mock.patch.object(binary, "WORTH_PACKING", 1):
        packed = outcome(lambda: np.asarray(binary.read_input(*arguments)))
    assert packed == outcome(lambda: binary.read_tensor(*arguments))


def test_many_short_strings_are_packed_even_if_some_are_empty():
    strings = ["", "", "žluť", "", "a" * 9, "😀"] * 100
    packed = binary.read_input(memoryview(framed(strings)), BY_NAME["string"], [100, 6], "x")
    assert type(packed) is PackedStrings
    assert np.asarray(packed).tolist() == [strings[:6]] * 100
