"""Which models are batched, and which requests share a run."""

from dataclasses import replace

import pytest
from hypothesis import strategies as st

from inference.engine.batch_policy import MOST_ELEMENTS, BatchPolicy
from inference.engine.report import LoadReport
from inference.engine.scheduler import Job
from inference.engine.ticket import Ticket
from inference.schema.options import Options
from tests.support.properties import for_all

PAYS = LoadReport(
    {},
    {"operators": {"MatMul": 1}},
    0,
    unproved_because="",
    unmerged_because="",
    merge_gain=2.5,
    overhead_seconds=0.004,
    overhead_elements=48,
)
UNTIMED = replace(PAYS, merge_gain=0, overhead_seconds=0, overhead_elements=0)
CONVOLVES = replace(UNTIMED, facts={"operators": {"Conv": 1}})
UNPROVED = replace(UNTIMED, unproved_because="it mixes", unmerged_because="it mixes")


@pytest.mark.parametrize(
    ("report", "rows", "on_gpu", "is_batched", "words"),
    [
        (PAYS, 0, False, True, "were 2.5 times as fast"),
        (PAYS, 0, True, True, "were 2.5 times as fast"),
        (PAYS, 1, False, False, "max_batch_size of 1"),
        (replace(UNTIMED, merge_gain=1.1), 0, False, False, "only 1.1 times"),
        (replace(UNTIMED, merge_gain=1.1), 8, False, True, "its preset"),
        (replace(UNTIMED, overhead_elements=4), 0, False, True, "too busy"),
        (UNTIMED, 0, False, False, "could not be timed"),
        (CONVOLVES, 0, False, False, "on a CPU"),
        (CONVOLVES, 0, True, False, "plans again"),
        (CONVOLVES, 8, True, True, "its preset"),
        (UNPROVED, 0, False, False, "it mixes"),
        (UNPROVED, 8, False, False, "it mixes"),
        (replace(PAYS, unmerged_because="other answers"), 0, False, False, "other answers"),
        (replace(PAYS, unmerged_because="other answers"), 8, False, False, "other answers"),
    ],
)
def test_a_model_is_batched_if_that_is_safe_and_pays_or_is_asked_for(
    report, rows, on_gpu, is_batched, words
):
    policy = BatchPolicy.of(Options(max_batch_size=rows), report, on_gpu)
    assert bool(policy.most_rows) == is_batched
    assert words in policy.reason
    assert not policy.wait


def test_a_large_request_runs_alone_unless_a_preset_has_room_for_it():
    policy = BatchPolicy.of(Options(), PAYS, on_gpu=False)
    assert policy.is_small(3 * 128)
    assert not policy.is_small(6 * 128)
    assert BatchPolicy.of(Options(max_batch_size=8), PAYS, False).is_small(6 * 128)
    all_overhead = replace(PAYS, overhead_elements=10**9)
    assert not BatchPolicy.of(Options(), all_overhead, False).is_small(MOST_ELEMENTS)


def text(width, rows=1):
    return Job({}, [], Ticket(0), rows, "text", 3 * rows * width, width)


def test_a_text_shares_its_run_with_those_that_are_nearest_in_length():
    policy = BatchPolicy.of(Options(), PAYS, on_gpu=False)
    batch = policy.choose(text(20), [text(width) for width in (90, 22, 5, 21, 27, 19, 22)])
    assert [job.width for job in batch] == [20, 22, 21, 19, 22]


@for_all(st.lists(st.builds(text, st.integers(1, 40), st.integers(1, 3)), min_size=1))
def test_a_batch_has_its_leader_and_keeps_within_every_limit(jobs):
    policy = BatchPolicy("", most_rows=12, most_elements=768, most_padding=24)
    batch = policy.choose(jobs[0], jobs[1:])
    width, rows = max(job.width for job in batch), sum(job.rows for job in batch)
    assert batch[0] is jobs[0]
    assert batch == [job for job in jobs if job in batch]
    assert rows <= 12
    assert 3 * rows * width <= 768
    assert all(3 * job.rows * (width - job.width) < 24 for job in batch)
