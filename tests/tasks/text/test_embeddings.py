import numpy as np
import pytest

from inference.errors import BadRequest
from inference.tasks.text.task import TEXT
from tests.tasks.versions import (
    HIDDEN,
    IDS,
    MEAN,
    Runs,
    target,
)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_text_s_embedding_must_be_finite(text, value):
    found = text({}, **MEAN)
    request = TEXT.decode(target(IDS, HIDDEN, text=found), {"input": ["a", "b"]})
    runs = Runs(lambda tensors, names: [np.float32([[[1, 1]], [[1, value]]])], found["root"])
    with pytest.raises(BadRequest, match=r"input\[1\]: the model's embedding has NaN"):
        request.run(runs)
