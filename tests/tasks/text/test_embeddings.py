from dataclasses import replace

import numpy as np
import pytest

from inference.errors import BadRequest, TooLarge
from inference.tasks.text.embedding.embeddings import TokenVectors
from inference.tasks.text.embedding.task import TEXT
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


def test_too_many_token_vectors_are_refused_after_the_first_run(text):
    found, calls = text({}, **MEAN), []

    def answer(tensors, names):
        calls.append(tensors)
        return [np.ones((*tensors["input_ids"].shape, 32), np.float32)]

    limited = replace(target(IDS, HIDDEN, text=found), reply_limit=2**20)
    request = TokenVectors(TEXT.settings_of, limited, {"input": ["a b c d"] * 2048})
    with pytest.raises(TooLarge, match="--run-memory-limit"):
        request.run(Runs(answer, found["root"]))
    assert len(calls) == 1
