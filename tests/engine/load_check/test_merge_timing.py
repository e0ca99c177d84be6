"""What the load check makes of a model's timings. The timings here are made up."""

from itertools import count

import numpy as np
import pytest

from inference.engine.load_check.merge_timing import with_timing
from inference.engine.report import TOO_HEAVY, LoadReport
from tests.support import models
from tests.tasks.versions import HIDDEN, IDS, signature

REPORT = LoadReport(signature(IDS, HIDDEN).to_json(), {}, 0)


def timed(overhead, a_token, noise=lambda run: 1):
    runs = count()

    def seconds_of(tensors):
        return (overhead + a_token * tensors["input_ids"].size) * noise(next(runs))

    return with_timing(REPORT, 8, seconds_of)


@pytest.mark.parametrize("tokens", [4, 16, 2000])
def test_the_overhead_is_found_in_seconds_and_in_elements(tokens):
    report = timed(0.004, 0.004 / tokens)
    assert report.overhead_seconds == pytest.approx(0.004)
    assert report.overhead_elements == tokens
    assert report.merge_gain == pytest.approx(8 * (tokens + 8) / (tokens + 64))


def test_a_model_whose_cost_is_all_in_its_rows_does_not_pay():
    report = timed(0.0001, 0.001)
    assert report.overhead_elements == 0
    assert report.merge_gain == pytest.approx(1, abs=0.02)


def test_one_disturbed_run_of_each_size_changes_nothing():
    assert timed(0.004, 0.00025, lambda run: 1 if run % 3 else 50) == timed(0.004, 0.00025)


@pytest.mark.parametrize("noise", [lambda run: 3**run, lambda run: 0], ids=["busy", "coarse"])
def test_timings_that_cannot_be_trusted_do_not_turn_merging_off(noise):
    report = timed(0.004, 0.00025, noise)
    assert (report.merge_gain, report.overhead_elements) == (0, 8)


def test_a_real_model_that_mostly_reads_its_weights_pays(checker, make_spec):
    content = models.build(
        [models.node("MatMul", "x w", "y")],
        [models.tensor("x", ["N", 1024])],
        [models.tensor("y", ["N", 1024])],
        w=np.ones((1024, 1024), np.float32),
    )
    assert checker.report(make_spec(content)).overhead_elements > 0


def test_a_large_row_is_tried_only_if_a_preset_asks(checker, make_spec):
    content = models.times(2, ["N", 100_000])
    assert checker.report(make_spec(content)).unmerged_because == TOO_HEAVY
    assert checker.report(make_spec(content, max_batch_size=8)).unmerged_because == ""
