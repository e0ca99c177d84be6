"""Which requests are answered on the worker's loop, without a thread or a queue."""

import pytest

from inference.serving.call import Answer, Failure
from inference.serving.inline import INLINE_NS, LARGEST_BODY, MOST_KINDS, SLOW_IN_A_ROW, InlineLimit
from tests.catalogue.records import key, session
from tests.serving.fakes import Request

QUICK, SLOW = INLINE_NS - 1, INLINE_NS


def limit_after(*answers):
    limit = InlineLimit(size_tells_cost=True)
    for size, nanoseconds in answers:
        limit.observe(size, "a kind", nanoseconds)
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


def test_a_request_skips_the_queue_once_one_as_large_and_of_its_shape_has_been_quick(worker):
    for x in ([1, 20], [3, 4], [5], [6], [7, 800]):
        assert isinstance(worker.send(Request(x)), Answer)
    assert worker.backends["1"].calls == ["run", "run_inline", "run", "run_inline", "run"]


def test_a_small_body_that_decodes_to_another_shape_leaves_the_loop_and_is_decoded_once(worker):
    worker.send(Request([10**20]))
    request = Request([1, 2, 3])
    call = worker.open(request)
    queued = worker.plane.attempt(call, request)
    assert (call.is_inline, queued.is_inline) == (True, False)
    assert (worker.backends["1"].calls, worker.outcomes()) == (["run"], (1, 0))
    request.decode = request.receive = None
    assert worker.plane.answer(queued, request).body == b'{"y":[2.0,4.0,6.0]}'


def test_a_call_that_leaves_the_loop_counts_once_against_its_key(worker):
    worker.publish(keys=[key("infer", requests_per_minute=3)])
    outcomes = [worker.send(Request(x)) for x in ([10**20], [1, 2], [1, 2, 3], [1])]
    assert [type(each) for each in outcomes] == [Answer, Answer, Answer, Failure]


def test_bodies_that_are_slow_to_refuse_lower_the_limit():
    limit = InlineLimit(size_tells_cost=True)
    limit.observe(100, "a kind", QUICK)
    for _ in range(SLOW_IN_A_ROW):
        limit.observe_unanswered(80, SLOW)
    assert limit.size == 40


def test_what_is_learnt_is_bounded():
    limit = InlineLimit(size_tells_cost=True)
    for kind in range(2 * MOST_KINDS):
        limit.observe(10, kind, QUICK)
    limit.observe(LARGEST_BODY + 1, "large", QUICK)
    assert (len(limit.kinds), limit.size) == (MOST_KINDS, 10)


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
