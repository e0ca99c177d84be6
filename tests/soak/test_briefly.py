import pytest

from tests.soak.neighbour import soak_beside_a_hostile_key
from tests.soak.running import LEAKS, soak

pytestmark = pytest.mark.long


def test_a_short_soak_finds_no_fault(tmp_path, new_database):
    done = soak(tmp_path, 20, new_database())
    assert done.faults == []
    assert done.counts["answers checked"] > 100
    assert done.counts["workers killed"] > 0


@pytest.mark.parametrize("leak", LEAKS)
def test_it_catches_a_planted_leak(tmp_path, new_database, leak):
    assert [
        fault.split()[0].rstrip(",") for fault in soak(tmp_path, 12, new_database(), leak).faults
    ] == [leak]


def test_a_quiet_key_sees_no_failure_beside_a_hostile_one(tmp_path, new_database):
    done = soak_beside_a_hostile_key(tmp_path, 16, new_database())
    assert done.faults == []
    assert done.counts["the quiet key's answers checked"] > 20
    assert done.counts["crashes"] > 0
