import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from inference.engine.batch_policy import BatchPolicy
from inference.engine.batch_queue import BatchQueue, Returns
from inference.engine.scheduler import BRIEF_NS, Job, Scheduler
from inference.engine.ticket import Ticket
from inference.errors import BadRequest, CallerGone
from tests.engine.running import infer
from tests.support.clients import eventually
from tests.support.models import INT64, build, node, tensor


def test_one_bad_request_in_a_batch_fails_alone(make_engine, make_spec):
    lookup = build(
        [node("Gather", "table x", "y")],
        [tensor("x", ["N"], INT64)],
        [tensor("y")],
        table=np.float32([5, 6, 7]),
    )
    engine, spec = make_engine(), make_spec(lookup, max_batch_size=4, max_batch_wait_ms=5000)

    def call(index):
        try:
            (output,), _, batch = infer(engine, spec, x=np.array([index]))
        except BadRequest as error:
            return "Shapes received: 'x' [1]" in str(error), None
        return output.tolist(), batch

    with ThreadPoolExecutor(4) as pool:
        answers, batches = zip(*pool.map(call, [0, 1, 2, 1]), strict=True)
        assert (answers, sorted(batches)) == (([5], [6], [7], [6]), [0, 0, 0, 4])
        assert [answer for answer, _ in pool.map(call, [0, 99, 2, 1])] == [[5], True, [7], [6]]


@pytest.mark.parametrize(("batch_rows", "kind"), [(0, None), (8, "alike")])
def test_work_whose_caller_has_gone_is_dropped_before_it_runs(make_slots, batch_rows, kind):
    release, ran, left = threading.Event(), [], threading.Event()

    def run(tensors, names, ticket):
        ran.extend(tensors["x"].tolist())
        release.wait(20)
        time.sleep(BRIEF_NS / 1e9)
        return [tensors["x"]], 1, 1

    queue = BatchQueue(Scheduler(make_slots()), run, False, BatchPolicy("", batch_rows))

    def call(x):
        ticket = Ticket(time.monotonic() + 60, is_gone=lambda: x % 2 and left.is_set())
        return queue.submit(Job({"x": np.array([x])}, ["y"], ticket, 1, kind))

    with ThreadPoolExecutor(7) as pool:
        calls = [pool.submit(call, 0)]
        eventually(lambda: ran)
        calls += [pool.submit(call, x) for x in range(1, 7)]
        eventually(lambda: len(queue._line.waiting.get("", ())) == 6)
        left.set(), release.set()
    assert sorted(ran) == [0, 2, 4, 6]
    assert [type(each.exception()) for each in calls[1::2]] == [CallerGone] * 3
    assert not queue.in_use


class SteppedQueue:
    """A queue on one CPU, whose runs each end when the test says so. It is patient for minutes."""

    def __init__(self, slots):
        self.batches, self.may_end = [], threading.Semaphore(0)
        policy = BatchPolicy("", most_rows=8, patience=120)
        self.queue = BatchQueue(Scheduler(slots), self._run, False, policy)

    def _run(self, tensors, names, ticket):
        self.batches.append(tensors["x"].tolist())
        assert self.may_end.acquire(timeout=20)
        if min(tensors["x"]) < 0:
            raise BadRequest("negative")
        return [tensors["x"]], 1, 1

    def call(self, x):
        job = Job({"x": np.array([x])}, ["y"], Ticket(time.monotonic() + 3600), 1, "alike")
        return self.queue.submit(job)[0][0].item()

    def line_up(self, pool, first, *others):
        """Has the first running, and the others waiting."""
        calls = [pool.submit(self.call, first)]
        eventually(lambda: self.batches)
        for count, x in enumerate(others, 1):
            calls.append(pool.submit(self.call, x))
            eventually(lambda count=count: len(self.queue._line.waiting.get("", ())) == count)
        return calls


def test_a_lone_caller_never_waits(make_slots, monkeypatch):
    stepped = SteppedQueue(make_slots())
    monkeypatch.setattr(stepped.queue._arrived, "wait", lambda _: pytest.fail("it has waited"))
    stepped.may_end.release(5)
    assert [stepped.call(x) for x in range(5)] == [0, 1, 2, 3, 4]


def test_a_run_waits_for_the_callers_of_the_last_one(make_slots):
    stepped = SteppedQueue(make_slots())
    with ThreadPoolExecutor(4) as pool:
        first, *others = stepped.line_up(pool, 0, 1, 2)
        stepped.may_end.release(2)
        assert (first.result(), stepped.call(3)) == (0, 3)
        assert [each.result() for each in others] == [1, 2]
    assert stepped.batches == [[0], [1, 2, 3]]


@pytest.mark.parametrize(
    ("on_gpu", "running", "taken"), [(False, [], 2), (False, ["flood"], 0), (True, ["flood"], 5)]
)
def test_a_flood_does_not_fill_a_modest_caller_s_run_on_a_cpu(make_slots, on_gpu, running, taken):
    def job(caller):
        return Job({}, ["y"], Ticket(time.monotonic() + 60, caller), 1, "alike")

    scheduler = Scheduler(make_slots())
    queue = BatchQueue(scheduler, None, on_gpu, BatchPolicy("", most_rows=32))
    queue._line.is_gathering, queue._line.running = True, ["modest", *running]
    for caller in ["flood"] * 5 + ["modest", "third"]:
        scheduler.add(queue._line, job(caller))
    callers = [each.ticket.caller for each in queue._like(job("modest"))]
    assert sorted(callers) == ["flood"] * taken + ["modest", "third"]


def test_after_a_failed_batch_its_requests_take_turns(make_slots):
    stepped = SteppedQueue(make_slots())
    with ThreadPoolExecutor(5) as pool:
        calls = stepped.line_up(pool, 0, 1, -1, 2)
        stepped.may_end.release(2)
        calls[0].result()
        calls.append(pool.submit(stepped.call, 3))
        eventually(lambda: len(stepped.batches) == 3)
        stepped.may_end.release()
        eventually(lambda: len(stepped.queue._line.waiting.get("", ())) == 2)
        stepped.may_end.release(3)
    assert stepped.batches[:3] == [[0], [1, -1, 2, 3], [1]]
    assert sorted(stepped.batches[3:]) == [[-1], [2], [3]]
    assert [each.exception() is None for each in calls] == [True, True, False, True, True]


def test_callers_who_do_not_return_are_soon_no_longer_waited_for():
    returns, waits = Returns(patience=120), 0
    for _ in range(1000):
        returns.expect(4)
        if returns.missing:
            waits += 1
            returns.note_wait(has_paid=False)
    assert waits < 20
    returns.note_wait(has_paid=True)
    returns.expect(4)
    assert returns.missing == 4
