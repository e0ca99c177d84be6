"""What traffic does to a measurement. The clock and the turns here are scripted."""

from itertools import chain, repeat

import pytest

from inference.system.counters import Counters
from inference.system.run_folder import RunFolder
from inference.system.worker_table import REQUESTS, WorkerTable
from inference.tuning.measuring import Meter
from inference.tuning.traffic import Mark, Traffic

NOW, TWICE_AS_FAST = "now", "twice as fast"
OTHER = "a load that is not the server's"


class ScriptedMeter(Meter):
    """Each turn meets the script's next load, which slows it. It stands in for `Yielding` too."""

    def __init__(self, script):
        super().__init__(None, [], 4, self)
        self._script = chain(script, repeat(0))
        self.pauses, self._at, self._busy = 0, 0, 0

    def wait(self):
        pass

    def mark(self):
        return Mark(self._at, self._busy, 0)

    def _turn(self, subject, count):
        load, seconds = next(self._script), count * (1 if subject == NOW else 0.5)
        if load == "paused":
            self.pauses, load, seconds = self.pauses + 1, 0, seconds * 100
        elif load == OTHER:
            load, seconds = 0, seconds * 3
        seconds /= 1 - load
        self._at, self._busy = self._at + seconds, self._busy + seconds * load
        return seconds

    def _alone(self, subject, seconds):
        return self._turn(subject, 1)


@pytest.mark.parametrize(
    "script",
    [[], [0.9] * 20, ["paused"] * 20, [0, *[0, 0.2] * 10], [0, 0, OTHER, OTHER]],
    ids=[
        "idle",
        "heavy traffic",
        "pauses",
        "light traffic on one side",
        "two rounds beside another program",
    ],
)
def test_turns_that_were_disturbed_do_not_count(script):
    assert ScriptedMeter(script).speed(TWICE_AS_FAST, NOW, 1) == pytest.approx((2, 2, 0.5))


def test_steady_light_traffic_lets_it_finish_with_the_right_ratio():
    assert ScriptedMeter(repeat(0.2)).speed(TWICE_AS_FAST, NOW, 1).speedup == pytest.approx(2)


def test_a_request_under_way_is_traffic_before_it_is_counted(tmp_path):
    folder = RunFolder(tmp_path)
    worker, traffic = WorkerTable(folder, 1), Traffic(folder, 2)
    assert not traffic.is_busy()
    worker.own[REQUESTS] = 1
    before = traffic.mark()
    assert traffic.watch().occupied - before.occupied >= 0.2


def test_inline_requests_are_traffic_with_what_http_costs(tmp_path):
    folder = RunFolder(tmp_path)
    row, traffic = Counters(folder, 0, set).row_of(7), Traffic(folder, 2)
    for _ in range(1000):
        row.succeeded(decode=2000, queue=10**9, compute=5000, encode=3000, rows=1, batch=1)
    assert traffic.mark().counted == pytest.approx(1000 * 60e-6 / 2)
