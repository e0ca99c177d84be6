"""Which models are batched."""

import time

import pytest

from tests.engine.load_check.test_mergeability import softmax


@pytest.mark.parametrize(
    ("axis", "options", "expected"),
    [
        (1, {"max_batch_size": 8}, True),
        (1, {"max_batch_size": 1}, False),
        (0, {"max_batch_size": 8}, False),
    ],
)
def test_a_preset_overrides_the_measurement_but_never_the_proof(
    make_engine, make_spec, axis, options, expected
):
    engine, spec = make_engine(), make_spec(softmax(axis), **options)
    engine.load(spec, time.monotonic() + 60)
    assert bool(engine._warm[spec.key].policy.most_rows) is expected
