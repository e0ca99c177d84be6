"""A shadow is compared with the alias's own version, and never changes what a caller gets."""

import threading
import time

import pytest

from inference.errors import BadRequest, DeviceLost
from inference.serving.shadows import MOST_WAITING
from inference.system.counters import ShadowColumn
from inference.system.worker_table import REQUESTS
from tests.serving.fakes import Request
from tests.support.clients import eventually

DOUBLED = b'{"y":[2.0]}'
ENDS = [ShadowColumn.COMPARED, ShadowColumn.DROPPED, ShadowColumn.FAILED]


@pytest.fixture
def shadow(worker):
    """Loads the candidate, and returns its backend."""
    spec = worker.catalogue.routes["m", "stable"].shadow.spec
    assert spec.own_process  # Whatever its inputs do to it, production goes on.
    worker.engine.load(spec, time.monotonic() + 60)
    return worker.backends["2"]


def shadowed(worker, requests=1):
    """Waits for the shadow, and returns how many it has compared, dropped and failed on."""
    eventually(lambda: worker.shadow_counts()[ENDS].sum() >= requests)
    return worker.shadow_counts()[ENDS].tolist()


def test_a_shadow_s_other_answer_is_only_measured(worker, shadow):
    assert worker.send(Request(version="stable")).body == DOUBLED
    assert shadowed(worker) == [1, 0, 0]
    assert worker.shadow_counts()[ShadowColumn.LARGEST_DIFFERENCE].view("float64") == 1
    assert shadow.calls == ["run_lightly"]
    assert worker.outcomes() == (1, 0)


@pytest.mark.parametrize("error", [BadRequest("no"), DeviceLost("no"), KeyError()], ids=repr)
def test_a_shadow_s_failure_is_only_counted_and_noted(worker, shadow, error):
    def fail():
        raise error

    shadow.before = fail
    assert [worker.send(Request(version="stable")).body for _ in range(2)] == [DOUBLED] * 2
    assert shadowed(worker, 2) == [0, 0, 2]
    assert worker.outcomes() == (2, 0)
    assert [text.startswith("As a shadow: ") for *_, text in worker.stored_errors] == [True, True]


def test_a_stuck_shadow_delays_no_caller_and_its_queue_is_bounded(worker, shadow):
    release = threading.Event()
    shadow.before = lambda: release.wait(20)
    try:
        worker.send(Request(version="stable"))
        eventually(lambda: shadow.calls)
        for _ in range(MOST_WAITING + 2):
            assert worker.send(Request(version="stable")).body == DOUBLED
        assert worker.shadow_counts()[ENDS].tolist() == [0, 2, 0]
    finally:
        release.set()
    assert shadowed(worker, MOST_WAITING + 3) == [MOST_WAITING + 1, 2, 0]


@pytest.mark.parametrize("obstacle", ["unloaded", "set aside", "busy host"])
def test_a_shadow_that_would_cost_something_is_dropped(worker, shadow, obstacle):
    if obstacle == "unloaded":
        worker.engine.retain(())
    elif obstacle == "set aside":
        worker.set_aside["2"] = "it crashed"
    else:
        worker.slots.count(REQUESTS, worker.slots.limits.cpus)
    assert worker.send(Request(version="stable")).body == DOUBLED
    assert (shadowed(worker), shadow.calls) == ([0, 1, 0], [])
