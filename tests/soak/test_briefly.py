import pytest

from tests.soak.running import LEAKS, soak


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
