from contextlib import suppress

from hypothesis import strategies as st

from inference.codecs import frames
from inference.errors import ServerError
from tests.support.properties import for_all


@for_all(
    st.integers(-2, 30), st.tuples(*[st.integers(-1, 12) | st.integers(-(2**63), 2**63 - 1)] * 3)
)
def test_a_frame_header_is_taken_only_if_it_adds_up_within_the_limits(task, lengths):
    with suppress(ServerError):
        header = frames.read_header(frames.HEADER.pack(task, *lengths), 5, 8)
        assert 0 <= header.json_length <= 5
        assert 0 <= header.post_length <= 8
        assert header.json_length + header.post_length == lengths[0]
