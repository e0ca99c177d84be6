import numpy as np
import pytest

from inference.schema.embedding_space import why_another_space

RANDOM = np.random.default_rng(0)
SPREAD, OTHER, NOISE = RANDOM.standard_normal((3, 12, 384))
CONE = 10 * RANDOM.standard_normal(384)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (SPREAD, OTHER, "cosine of"),
        (SPREAD + CONE, OTHER + CONE, "cosine of 0.99"),
        (SPREAD, 2 * SPREAD, "2 times the length"),
        (SPREAD, SPREAD[:, :256], "256 dimensions, and not 384"),
    ],
    ids=["unrelated", "unrelated within one narrow cone", "scaled", "shorter"],
)
def test_vectors_that_cannot_be_mixed(old, new, reason):
    assert reason in why_another_space(old, new)


def test_noise_and_rounding_are_the_same_space():
    assert why_another_space(SPREAD, SPREAD + 0.2 * NOISE) == ""
    assert why_another_space(np.ones((12, 4)), np.ones((12, 4)) + 1e-6) == ""
