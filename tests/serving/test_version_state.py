import pytest

from inference.catalogue.served_version import ServedVersion
from inference.serving.version_state import VersionState
from tests.catalogue.records import session


def new_state(**preset):
    served = ServedVersion(session("m", "1"), preset, worker=0)
    return VersionState(served, counters=None, longest=60)


def test_a_preset_can_shorten_the_timeout_but_not_lengthen_it():
    states = new_state(), new_state(request_timeout=5), new_state(request_timeout=600)
    assert [state.timeout for state in states] == [60, 5, 60]


def test_the_typical_time_follows_many_runs_and_not_one():
    state = new_state()
    for _ in range(200):
        state.observe_queued(10**9)
    assert state.typical_seconds == pytest.approx(1, 0.01)
    state.observe_queued(10 * 10**9)
    assert 1 < state.typical_seconds < 2
