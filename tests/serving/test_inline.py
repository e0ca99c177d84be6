"""Which requests are answered on the worker's loop, without a thread or a queue."""

import pytest

from inference.serving.call import Answer
from inference.serving.inline import INLINE_NS, SLOW_IN_A_ROW, InlineLimit
from tests.catalogue.records import session
from tests.serving.fakes import Request

QUICK, SLOW = INLINE_NS - 1, INLINE_NS


def limit_after(*answers):
    limit = InlineLimit(size_tells_cost=True)
    for size, nanoseconds in answers:
        limit.observe(size, nanoseconds)
    return limit.size


def test_the_limit_is_the_largest_body_that_was_answered_quickly():
    assert limit_after() < 0
    assert limit_after((100, QUICK), (50, QUICK), (900, SLOW)) == 100


def test_only_several_slow_answers_in_a_row_lower_the_limit():
    quick, nearly = (100, QUICK), [(80, SLOW)] * (SLOW_IN_A_ROW - 1)
    assert limit_after(quick, *nearly, (10, QUICK), *nearly) == 100
    assert limit_after(quick, *nearly, (80, SLOW)) == 40


def test_slow_answers_to_larger_bodies_do_not_lower_the_limit():
    assert limit_after((100, QUICK), *[(101, SLOW)] * SLOW_IN_A_ROW) == 100


def test_a_request_skips_the_queue_once_one_as_large_has_been_quick(worker):
    for x in ([1, 2], [3, 4], [5], [6, 7, 8]):
        assert isinstance(worker.send(Request(x)), Answer)
    assert worker.backends["1"].calls == ["run", "run_inline", "run_inline", "run"]


def test_a_body_of_unknown_size_is_never_inline_and_sets_no_limit(worker):
    worker.send(Request(tells_size=False))
    assert not worker.open(Request()).is_inline
    worker.send(Request())
    assert not worker.open(Request(tells_size=False)).is_inline


def test_a_model_that_has_been_unloaded_is_not_inline(worker):
    worker.send(Request())
    assert worker.open(Request()).is_inline
    worker.engine.retain(())
    assert not worker.open(Request()).is_inline


@pytest.mark.parametrize("is_steady", [True, False])
def test_only_a_backend_of_steady_cost_is_inline(worker, is_steady):
    worker.backends["1"].may_run_inline = is_steady
    worker.send(Request())
    assert worker.open(Request()).is_inline == is_steady


@pytest.mark.parametrize(("task", "expected"), [("text", True), ("image", False)])
def test_a_version_that_takes_files_is_never_inline(worker, task, expected):
    worker.publish(sessions=[session("m", "1", adapters={task: {}})])
    worker.send(Request())
    assert worker.open(Request()).is_inline == expected
