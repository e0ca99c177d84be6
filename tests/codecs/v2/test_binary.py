import struct
from unittest import mock

import numpy as np
from hypothesis import strategies as st

from inference.codecs.v2 import binary
from tests.support.properties import for_all

texts = st.text(max_size=3) | st.sampled_from(["", "\0", "a" * 256, "ž" * 300, "a\0\0\0b"])


def framed(strings):
    return b"".join(struct.pack("<I", len(raw)) + raw for raw in map(str.encode, strings))


@for_all(st.lists(texts))
def test_strings_are_written_the_same_together_as_one_by_one(strings):
    with mock.patch.multiple(binary, WORTH_NUMPY=1, STRINGS_AT_ONCE=4, MOST_AT_ONCE=400):
        assert binary.write_tensor(np.array(strings, object)) == framed(strings)
