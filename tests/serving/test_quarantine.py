"""What is remembered of the models that have ended a process."""

from types import SimpleNamespace

import pytest

from inference.engine.spec import content_number
from inference.errors import Unavailable
from inference.lifecycle.incidents import Incidents
from inference.serving import quarantine
from inference.serving.quarantine import FIRST_PAUSE_SECONDS, IN_A_ROW, read_incidents
from inference.system.crash_log import Culprit
from inference.system.run_folder import RunFolder
from tests.support.disks import fill, small_disk


@pytest.fixture
def clock(tmp_path, monkeypatch):
    folder = RunFolder(tmp_path)
    folder.root.mkdir()
    monkeypatch.setattr(quarantine, "settings", SimpleNamespace(RUN_FOLDER=folder))
    clock = SimpleNamespace(now=1000.0, time=lambda: clock.now)
    monkeypatch.setattr(quarantine, "time", clock)
    monkeypatch.setattr(quarantine.snapshot, "announce", lambda: None)
    return clock


def version(digest):
    record, names = SimpleNamespace(digest=digest), {"model": "m", "label": digest, "counter_id": 1}
    return SimpleNamespace(record=record, identity=f"own-{digest}", is_shadow=False, **names)


def incidents_of(loadable):
    follower = SimpleNamespace(current=lambda: SimpleNamespace(loadable=loadable()))
    return Incidents(follower, SimpleNamespace(note=lambda *arguments: None))


def crash(incidents, digest):
    incidents.blame([Culprit(content_number(digest), "crashed")])


def test_only_a_failure_after_a_pause_doubles_it(clock):
    incidents = incidents_of(lambda: [version("a")])
    for _ in range(IN_A_ROW + 10):  # The last of these were queued before it was set aside.
        crash(incidents, "a")
    assert read_incidents()["own-a"].until == clock.now + FIRST_PAUSE_SECONDS
    clock.now += FIRST_PAUSE_SECONDS + 1
    crash(incidents, "a")
    assert read_incidents()["own-a"].until == clock.now + 2 * FIRST_PAUSE_SECONDS


def test_a_record_lasts_until_its_content_is_no_longer_served(clock):
    served = [version("a"), version("b")]
    incidents = incidents_of(lambda: served)
    crash(incidents, "a"), crash(incidents, "b")
    del served[0]
    incidents.forget_unserved()
    assert read_incidents().keys() == {"b", "own-b"}


def test_a_crash_is_recorded_on_a_full_disk(clock, tmp_path):
    with small_disk(tmp_path / "small") as disk:
        quarantine.settings.RUN_FOLDER = folder = RunFolder(disk)
        folder.root.mkdir()
        incidents = incidents_of(lambda: [version("a"), version("b")])
        for digest in "ab":
            fill(disk)
            crash(incidents, digest)
            assert digest in read_incidents()


def test_an_outage_does_not_stop_whoever_reports_a_crash(clock, caplog):
    def fail():
        raise Unavailable("the database is down")

    crash(incidents_of(fail), "a")
    assert "cannot be recorded" in caplog.text
