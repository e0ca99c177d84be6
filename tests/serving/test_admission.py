"""How much work a worker takes on."""

import math

import pytest

from inference.catalogue.served_version import ServedVersion
from inference.errors import Unavailable
from inference.serving.admission import ALWAYS_ADMITTED, MOST_IN_FLIGHT, Admission
from inference.serving.version_state import VersionState
from tests.catalogue.records import session
from tests.serving.fakes import make_slots

RUNS_AT_ONCE = 2


@pytest.fixture
def make_admission(tmp_path):
    slots, _ = make_slots(tmp_path, RUNS_AT_ONCE)
    return lambda per_model=1000: Admission(per_model, slots)


def new_state(timeout=60):
    return VersionState(ServedVersion(session("m", "1"), None, 0), None, timeout)


def fill(admission, state, reason, caller="flood"):
    """Returns how many requests the caller has with the version when it is first refused."""
    with pytest.raises(Unavailable, match=reason):  # noqa: PT012
        for _ in range(2 * MOST_IN_FLIGHT):
            admission.enter(state, caller)
    return state.callers[caller]


def test_a_version_takes_its_queue_limit_beyond_those_that_run(make_admission):
    admission, state = make_admission(per_model=5), new_state()
    assert fill(admission, state, "--queue-limit") == 5 + RUNS_AT_ONCE
    assert fill(admission, new_state(), "--queue-limit") == 5 + RUNS_AT_ONCE


def test_an_overloaded_version_does_not_shut_out_another(make_admission):
    admission = make_admission()
    assert fill(admission, new_state(), "requests under way") == MOST_IN_FLIGHT
    assert fill(admission, new_state(), "requests under way") == ALWAYS_ADMITTED


@pytest.mark.parametrize(
    ("per_model", "seconds", "reason", "most"),
    [
        (98, 0, "--queue-limit", 100),
        (1000, 0, "requests under way", MOST_IN_FLIGHT),
        (1000, 1, "past its deadline", 121),
    ],
)
def test_a_flood_leaves_another_caller_its_share_of_each_limit(
    make_admission, per_model, seconds, reason, most
):
    admission, state = make_admission(per_model), new_state()
    state.typical_seconds = seconds
    assert fill(admission, state, reason) == most
    assert fill(admission, state, reason, "quiet") == math.ceil(most / 2)
    for _ in range(most):
        admission.leave(state, "flood")
    assert fill(admission, state, reason) == math.ceil(most / 2)


def test_a_request_that_leaves_gives_back_all_that_it_took(make_admission):
    admission, state = make_admission(), new_state()
    for _ in range(fill(admission, state, "requests under way")):
        admission.leave(state, "flood")
    assert (state.in_flight, state.callers) == (0, {})
    assert fill(admission, state, "requests under way") == MOST_IN_FLIGHT


@pytest.mark.parametrize(("seconds", "expected"), [(1, 21), (100, ALWAYS_ADMITTED)])
def test_a_request_that_would_wait_past_its_deadline_is_refused(make_admission, seconds, expected):
    state = new_state(timeout=10)
    state.typical_seconds = seconds
    assert fill(make_admission(), state, "past its deadline") == expected
