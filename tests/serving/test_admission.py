"""How much work a worker takes on."""

import pytest

from inference.catalogue.served_version import ServedVersion
from inference.errors import Unavailable
from inference.serving import admission as admission_module
from inference.serving.admission import (
    ALWAYS_ADMITTED,
    BODIES_AT_THE_LIMIT,
    LARGE_BODY,
    MOST_IN_FLIGHT,
    Admission,
)
from inference.serving.version_state import VersionState
from tests.catalogue.records import session
from tests.serving.fakes import make_slots

RUNS_AT_ONCE = 2
PAYLOAD_LIMIT = 10 * LARGE_BODY


@pytest.fixture
def make_admission(tmp_path):
    slots, _ = make_slots(tmp_path, RUNS_AT_ONCE)
    return lambda per_model=1000: Admission(per_model, PAYLOAD_LIMIT, slots)


def new_state(timeout=60):
    return VersionState(ServedVersion(session("m", "1"), None, 0), None, timeout)


def fill(admission, state, reason, size=0):
    """Returns how many requests the version has when it first refuses one."""
    with pytest.raises(Unavailable, match=reason):  # noqa: PT012
        for _ in range(2 * MOST_IN_FLIGHT):
            admission.enter(state, size)
    return state.in_flight


def test_a_version_takes_its_queue_limit_beyond_those_that_run(make_admission):
    admission, state = make_admission(per_model=5), new_state()
    assert fill(admission, state, "--queue-limit") == 5 + RUNS_AT_ONCE
    assert fill(admission, new_state(), "--queue-limit") == 5 + RUNS_AT_ONCE


def test_an_overloaded_version_does_not_shut_out_another(make_admission):
    admission = make_admission()
    assert fill(admission, new_state(), "requests under way") == MOST_IN_FLIGHT
    assert fill(admission, new_state(), "requests under way") == ALWAYS_ADMITTED


def test_full_memory_still_lets_one_small_request_reach_an_idle_version(make_admission):
    admission = make_admission()
    assert fill(admission, new_state(), "memory", PAYLOAD_LIMIT) == BODIES_AT_THE_LIMIT
    assert fill(admission, new_state(), "memory", LARGE_BODY + 1) == 0
    assert fill(admission, new_state(), "memory", LARGE_BODY) == 1


@pytest.mark.parametrize(("size", "reason"), [(0, "requests under way"), (PAYLOAD_LIMIT, "memory")])
def test_a_request_that_leaves_gives_back_all_that_it_took(make_admission, size, reason):
    admission, state = make_admission(), new_state()
    most = fill(admission, state, reason, size)
    for _ in range(most):
        admission.leave(state, size)
    assert state.in_flight == 0
    assert fill(admission, state, reason, size) == most


@pytest.mark.parametrize(("seconds", "expected"), [(1, 21), (100, ALWAYS_ADMITTED)])
def test_a_request_that_would_wait_past_its_deadline_is_refused(make_admission, seconds, expected):
    state = new_state(timeout=10)
    state.typical_seconds = seconds
    assert fill(make_admission(), state, "past its deadline") == expected


def test_only_so_many_large_bodies_arrive_at_once(make_admission, monkeypatch):
    monkeypatch.setattr(admission_module, "PATIENCE_SECONDS", 0)
    admission = make_admission()
    with admission.receiving(BODIES_AT_THE_LIMIT * PAYLOAD_LIMIT), admission.receiving(LARGE_BODY):
        refused = admission.receiving(LARGE_BODY + 1)
        with pytest.raises(Unavailable, match="too many large bodies"), refused:
            pass
    with admission.receiving(LARGE_BODY + 1):
        pass
