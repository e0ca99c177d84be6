"""Which models are batched."""

import time

import pytest

from tests.engine.load_check.test_mergeability import softmax


@pytest.mark.parametrize(
    ("axis", "options", "expected"),
    [
        (1, {}, True),
        (1, {"max_batch_size": 8}, True),
        (1, {"max_batch_size": 1}, False),
        (0, {}, False),
    ],
)
def test_a_model_may_merge_if_that_is_safe_and_not_turned_off(
    make_engine, make_spec, axis, options, expected
):
    engine, spec = make_engine(), make_spec(softmax(axis), **options)
    engine.load(spec, time.monotonic() + 60)
    assert engine._warm[spec.key].may_merge is expected
