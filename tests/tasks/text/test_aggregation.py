import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

from inference.tasks.text.heads.aggregation import (
    Found,
    join_windows,
    window_starts,
    without_overlaps,
)
from tests.support.properties import for_all


@for_all(st.integers(1, 60), st.integers(1, 12), st.integers(0, 11))
def test_windows_cover_every_token_and_none_is_spare(count, size, overlap):
    assume(overlap < size)
    tokens = np.arange(count)
    windows = [tokens[first : first + size] for first in window_starts(count, size, overlap)]
    assert [window[-1] == count - 1 for window in windows] == [*[False] * (len(windows) - 1), True]
    assert join_windows(windows, overlap).tolist() == tokens.tolist()


def test_of_overlapping_entities_the_longest_is_kept_and_then_the_surest():
    def found(start, end, score):
        return Found("X", score, start, end, slice(0))

    every = [found(0, 4, 0.9), found(6, 9, 0.5), found(2, 7, 0.1), found(9, 12, 0.5)]
    assert without_overlaps([*every, found(9, 12, 0.6)]) == [found(2, 7, 0.1), found(9, 12, 0.6)]
