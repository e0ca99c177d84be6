"""What happens to every inference, whatever its protocol."""

import errno
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import pytest
from django.conf import settings

from inference.errors import BadRequest, TimedOut, TooLarge
from inference.serving.call import Answer, Failure
from inference.system.counters import STATUS_COLUMNS, Column
from inference.system.worker_table import REQUESTS
from tests.catalogue.records import session
from tests.serving.fakes import QUEUE_LIMIT, Request
from tests.support.clients import eventually


def raising(error):
    def fail(*arguments):
        raise error

    return fail


def counted_with(worker, label, status):
    return worker.counts(label)[STATUS_COLUMNS[status]]


@contextmanager
def overloaded(worker):
    """Version 1 has all the requests that it may have, until the block ends."""
    most, release = QUEUE_LIMIT + worker.slots.share, threading.Event()
    worker.backends["1"].before = lambda: release.wait(20)
    with ThreadPoolExecutor(most) as pool:
        held = [pool.submit(worker.send, Request(tells_size=False)) for _ in range(most)]
        try:
            eventually(lambda: worker.table.total(REQUESTS) == most)
            yield
        finally:
            release.set()
    assert [type(each.result()) for each in held] == [Answer] * most


def test_an_answer_is_counted_once_with_its_rows_for_the_version_that_gave_it(worker):
    answer = worker.send(Request([1, 2, 3], "2"))
    assert (answer.version.label, answer.body) == ("2", b'{"y":[3.0,6.0,9.0]}')
    assert worker.counts("2")[[Column.SUCCESSES, Column.ROWS]].tolist() == [1, 3]
    assert worker.outcomes() == (1, 0)


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"key": None}, 401),
        ({"key": "wrong"}, 401),
        ({"key": "read"}, 403),
        ({"key": "elsewhere"}, 403),
        ({"key": "elsewhere", "version": "9"}, 403),  # It does not learn which versions exist.
        ({"version": "9"}, 404),
    ],
    ids=str,
)
def test_a_request_that_reaches_no_version_is_refused_unread_and_counted_once(
    worker, changes, status
):
    request = Request(**changes)
    failure = worker.send(request)
    assert (failure.error.status, failure.version, request.is_received) == (status, None, False)
    assert (counted_with(worker, None, status), worker.outcomes()) == (1, (0, 1))
    assert worker.stored_errors == []


@pytest.mark.parametrize("is_inline", [False, True], ids=["queued", "inline"])
@pytest.mark.parametrize("stage", ["receive", "decode", "run", "encode"])
def test_a_failure_at_any_stage_is_counted_and_stored_once(worker, monkeypatch, stage, is_inline):
    worker.send(Request())
    request, fail = Request(tells_size=is_inline), raising(BadRequest("it is wrong"))
    if stage == "run":
        worker.backends["1"].before = fail
    elif stage == "encode":
        monkeypatch.setattr("inference.codecs.sessions.SessionsExchange.encode", fail)
    else:
        setattr(request, stage, fail)
    call = worker.open(request)
    assert call.is_inline == is_inline
    assert worker.plane.answer(call, request).error.message == "it is wrong"
    assert (counted_with(worker, "1", 400), worker.outcomes()) == (1, (1, 1))
    assert worker.stored_errors == [(worker.counter_id("1"), 400, "it is wrong", call.id)]
    assert worker.table.total(REQUESTS) == 0


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (TimedOut("late"), 504),
        (MemoryError(), 503),
        (OSError(errno.ENOSPC, "full"), 503),
        (KeyError("4711"), 500),
    ],
    ids=repr,
)
def test_any_exception_becomes_a_failure_with_a_status(worker, monkeypatch, error, status):
    monkeypatch.setattr("inference.serving.failures.logger.disabled", True)
    worker.backends["1"].before = raising(error)
    failure = worker.send(Request())
    assert (failure.error.status, counted_with(worker, "1", status)) == (status, 1)
    assert "4711" not in failure.error.message


def test_a_stored_error_has_none_of_the_caller_s_values(worker):
    assert "4711" in worker.send(Request(["4711"])).error.message
    ((_, _, stored, _),) = worker.stored_errors
    assert "input 'x'" in stored
    assert "4711" not in stored


def test_a_failure_does_not_keep_its_request_in_memory(worker):
    error = worker.send(Request(["a"])).error
    assert (error.__traceback__, error.__context__, error.__cause__) == (None, None, None)


def test_an_overloaded_version_refuses_before_the_body_is_read(worker):
    request = Request()
    with overloaded(worker):
        failure = worker.send(request)
        assert "--queue-limit" in failure.error.message
        assert not request.is_received
        assert (counted_with(worker, "1", 503), worker.outcomes()) == (1, (0, 1))
        assert isinstance(worker.send(Request(version="2")), Answer)
    assert isinstance(worker.send(request), Answer)


def test_a_version_that_fills_up_while_a_body_arrives_refuses_it_then(worker):
    request = Request()
    call = worker.open(request)
    with overloaded(worker):
        assert "overloaded" in worker.plane.answer(call, request).error.message
    assert worker.table.total(REQUESTS) == 0


def test_a_version_that_is_set_aside_refuses_before_the_body_is_read(worker):
    worker.set_aside["1"], request = "it crashed", Request()
    failure = worker.send(request)
    assert (failure.error.status, failure.error.message) == (503, "it crashed")
    assert not request.is_received
    assert worker.plane.why_unavailable(failure.version) == "it crashed"


def test_a_call_that_is_open_is_answered_after_its_version_has_gone(worker):
    request = Request()
    call = worker.open(request)
    worker.publish(sessions=[session("m", "2")])
    assert isinstance(worker.open(Request()), Failure)
    assert worker.plane.answer(call, request).body == b'{"y":[2.0]}'


@pytest.mark.parametrize("asked", [None, 2, 10**6])
def test_a_caller_can_shorten_the_deadline_but_not_lengthen_it(worker, asked):
    expected, before = 2 if asked == 2 else settings.REQUEST_TIMEOUT, time.monotonic()
    worker.send(Request(timeout=asked))
    assert before <= worker.backends["1"].ticket.deadline - expected <= time.monotonic()


def test_a_reply_over_the_limit_is_refused(worker):
    served = worker.catalogue.find("m", "1")
    vars(served)["target"] = replace(served.target, reply_limit=1000)
    assert isinstance(worker.send(Request([1])), Answer)
    assert isinstance(worker.send(Request([1] * 1000)).error, TooLarge)


def test_the_queue_is_told_whose_request_it_is_and_drops_it_if_they_have_left(worker):
    assert worker.send(Request(has_left=True)).error.status == 504
    assert not worker.backends["1"].calls
    call = worker.open(request := Request())
    worker.plane.answer(call, request)
    assert worker.backends["1"].ticket.caller == call.caller.name
