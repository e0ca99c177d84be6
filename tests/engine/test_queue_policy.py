"""The queue policy and the priorities of a Triton config."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from inference.engine.loaded_model import LoadedModel
from inference.engine.scheduler import Scheduler
from inference.engine.ticket import NO_PRIORITY, Ticket
from inference.errors import Overloaded
from inference.operations.ingest.triton_config import parse
from inference.schema.triton.messages import to_json
from tests.support import models
from tests.support.clients import eventually

HOUR = 3_600_000_000  # in microseconds


class Recording(Scheduler):
    """Brief runs overlap, so only the order of their turns is certain."""

    def __init__(self, slots):
        super().__init__(slots)
        self.turns = []

    def _start(self, line, job):
        self.turns += job.tensors["x"].tolist()
        super()._start(line, job)


class HeldQueue:
    """A model on one CPU, whose runs all wait until the test lets them go."""

    def __init__(self, spec, report, slots, threads):
        self.runs, self.release, self._threads = [], threading.Event(), threads
        backend = SimpleNamespace(run=self._run, may_run_inline=False)
        self.scheduler = Recording(slots)
        self._model = LoadedModel(spec, spec, report, backend, self.scheduler)

    def _run(self, tensors, names, ticket):
        self.runs.append(tensors["x"].tolist())
        assert self.release.wait(60)
        return [tensors["x"]], 10**9, 1

    def waiting(self):
        with self._model.queue._lock:
            return [job for jobs in self._model.queue._line.waiting.values() for job in jobs]

    def send(self, value, priority=NO_PRIORITY, timeout=None):
        """Returns once the request runs, waits or has been refused."""
        tensors = {"x": np.float32([value])}
        ticket = Ticket(time.monotonic() + 60, priority=priority, queue_timeout=timeout)
        before = len(self.runs)
        sent = self._threads.submit(self._model.run_queued, tensors, ["y"], ticket)
        eventually(
            lambda: (
                sent.done()
                or len(self.runs) > before
                or self._model.queue._line.is_gathering
                or any(job.tensors is tensors for job in self.waiting())
            )
        )
        return sent


@pytest.fixture
def held(make_spec, make_slots, checker):
    queues = []

    def held(batching, **options):
        spec = make_spec(models.times(2), **({"max_batch_size": 1} | options))
        config = to_json(parse(f"dynamic_batching {{ {batching} }}"))
        spec, report = replace(spec, triton_config=config), checker.report(spec)
        queues.append(HeldQueue(spec, report, make_slots(), threads))
        return queues[-1]

    with ThreadPoolExecutor(8) as threads:
        yield held
        for queue in queues:
            queue.release.set()


def finish(queue, requests):
    queue.release.set()
    for request in requests:
        request.result()
    return queue.scheduler.turns


def test_no_priority_and_an_unknown_one_have_the_default_level(held):
    queue = held("priority_levels: 3 default_priority_level: 2")
    sent = [queue.send(0), queue.send(1, 3), queue.send(2), queue.send(3, 9), queue.send(4, 1)]
    assert finish(queue, sent) == [0, 4, 2, 3, 1]


def test_each_level_has_its_own_size(held):
    queue = held("""
        priority_levels: 2 default_priority_level: 2 default_queue_policy { max_queue_size: 1 }
        priority_queue_policy { key: 1 value { max_queue_size: 2 } }
    """)
    sent = [queue.send(0), queue.send(1), queue.send(2, 1), queue.send(3, 1)]
    for priority in (1, 2):
        with pytest.raises(Overloaded, match="Exceeds maximum queue size"):
            queue.send(9, priority).result()
    assert finish(queue, sent) == [0, 2, 3, 1]


def test_a_request_that_waits_too_long_is_refused_but_not_one_that_runs(held):
    queue = held("default_queue_policy { default_timeout_microseconds: 1000 }")
    running = queue.send(0)
    with pytest.raises(Overloaded, match="Request timeout expired"):
        queue.send(1, timeout=3600).result()
    assert finish(queue, [running]) == [0]


@pytest.mark.parametrize("allowed", [True, False])
def test_a_delayed_request_goes_behind_those_of_its_level(held, allowed):
    queue = held(f"""
        priority_levels: 2 default_priority_level: 1
        default_queue_policy {{
          timeout_action: DELAY default_timeout_microseconds: {HOUR}
          allow_timeout_override: {allowed} }}
    """)
    sent = [queue.send(0), queue.send(1, timeout=0.001)]
    if allowed:
        eventually(lambda: queue.waiting()[0].expires == float("inf"))
    sent += [queue.send(2, 2), queue.send(3)]
    assert finish(queue, sent) == ([0, 3, 1, 2] if allowed else [0, 1, 3, 2])


def test_a_run_that_has_a_preferred_size_waits_no_longer(held):
    queue = held("preferred_batch_size: [2, 8]", max_batch_size=8, max_batch_wait_ms=25_000)
    first, second = queue.send(0), queue.send(1)
    eventually(lambda: queue.runs)
    finish(queue, [first, second])
    assert queue.runs == [[0, 1]]
