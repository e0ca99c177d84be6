import math

import numpy as np
import pytest

from inference.schema.comparison import compare


@pytest.mark.parametrize(
    ("expected", "got"),
    [
        ([{0: 0.9, 1: 0.1}], [{0: math.nan, 1: math.nan}]),
        (np.float32([[0.9, 0.1]]), np.float32([[math.nan, math.nan]])),
    ],
)
def test_scores_that_are_nan_name_no_class(expected, got):
    found = compare([expected], [got])
    assert (found.rows, found.agreeing, found.largest) == (1, 0, math.inf)
