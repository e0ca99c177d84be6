import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from inference.engine.batch_policy import BatchPolicy
from inference.engine.batch_queue import BatchQueue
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
