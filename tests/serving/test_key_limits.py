import multiprocessing
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import strategies as st

from inference.catalogue.callers import KeyLimits, key_counter_id, key_digest
from inference.errors import RateLimited
from inference.serving.call import Answer, Call
from inference.serving.key_limits import MOST_MAPPED, KeyLimiter
from inference.system.counters import STATUS_COLUMNS, KeyColumn, Totals
from inference.system.run_folder import RunFolder
from tests.catalogue.records import key
from tests.serving.fakes import Request
from tests.support.properties import for_all


class Host:
    """Three workers' limiters on one folder, with a clock that the test moves."""

    def __init__(self, path):
        self.folder, self.tenants, self.milliseconds = RunFolder(path), [1, 2, 3], 1_800_000_000_000
        self.workers = [self.start(slot) for slot in range(3)]

    def start(self, slot):
        return KeyLimiter(self.folder, slot, self.tenants, lambda: (self.milliseconds + 0.5) / 1000)

    def call(self, slot, limits):
        """Returns 0 if the call was let through, or else the seconds to wait."""
        try:
            self.workers[slot].leave(self.workers[slot].enter(limits))
        except RateLimited as error:
            return error.retry_after
        return 0


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


GAPS = st.sampled_from([0, 1, 400, 999, 1000, 7000, 30_000, 59_999, 60_000, 62_000])


@for_all(st.integers(1, 5), st.lists(st.tuples(st.integers(0, 2), GAPS), max_size=30))
def test_no_minute_has_more_than_the_limit_and_each_wait_is_right(tmp_path, most, calls):
    shutil.rmtree(tmp_path / "run", ignore_errors=True)
    host, limits, passed = Host(tmp_path), KeyLimits("k", most, None), []
    for slot, gap in calls:
        host.milliseconds += gap
        now = host.milliseconds
        wait = host.call(slot, limits)
        if not wait:
            passed.append(now)
            assert sum(at > now - 60_000 for at in passed) <= most
            continue
        assert 1 <= wait <= 60
        assert sum(at > now - 61_000 for at in passed) >= most
        host.milliseconds = now + (wait - 1) * 1000
        with pytest.raises(RateLimited):
            host.workers[0].check(limits)
        host.milliseconds = now + wait * 1000
        host.workers[0].check(limits)
        host.milliseconds = now


def test_lowering_a_limit_counts_the_calls_that_have_been_made(host):
    for _ in range(5):
        assert not host.call(0, KeyLimits("k", 5, None))
        host.milliseconds += 10_000
    assert host.call(1, KeyLimits("k", 2, None)) == 40
    assert not host.call(1, KeyLimits("other", 2, None))


def test_setting_the_clock_back_does_not_lock_a_key_out(host):
    limits = KeyLimits("k", 1, None)
    assert [host.call(0, limits), host.call(0, limits)] == [0, 60]
    host.milliseconds -= 3_600_000
    assert [host.call(1, limits), host.call(1, limits)] == [0, 60]


def test_a_refusal_for_one_limit_takes_nothing_of_the_other(host):
    limits = KeyLimits("k", 2, 1)
    window = host.workers[0].enter(limits)
    assert [host.call(1, limits) for _ in range(3)] == [1, 1, 1]
    host.workers[0].leave(window)
    assert [host.call(1, limits) for _ in range(3)] == [0, 60, 60]
    assert window.under_way() == 0


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_dead_worker_s_places_are_free_and_its_calls_still_count(host, is_replaced):
    limits = KeyLimits("k", 3, 2)
    for _ in range(2):
        host.workers[2].enter(limits)
    assert host.call(0, limits) == 1
    host.tenants[2] = 4 if is_replaced else 0
    if is_replaced:
        host.workers[2] = host.start(2)
    assert [host.call(2 if is_replaced else 0, limits), host.call(1, limits)] == [0, 60]


def test_a_place_outlasts_the_mapping_of_its_key(host):
    limits, worker = KeyLimits("k", None, 1), host.workers[0]
    window = worker.enter(limits)
    for number in range(MOST_MAPPED + 1):
        worker.check(KeyLimits(f"other{number}", None, 1))
    assert host.call(0, limits) == 1
    worker.leave(window)
    assert host.call(0, limits) == 0


def test_a_worker_that_cannot_make_the_file_keeps_the_limit_alone(host):
    host.folder.root.touch()  # No folder can be made beneath it.
    assert [host.call(0, KeyLimits("k", 2, None)) for _ in range(3)] == [0, 0, 60]


def _race(path, slot, barrier, results):
    worker = KeyLimiter(RunFolder(path), slot, [1, 2], lambda: 1_800_000_000)
    taken = []
    for number in range(40):
        limits = KeyLimits(f"k{number}", *random.Random(number).choice([(150, None), (None, 150)]))
        worker.check(limits)
        barrier.wait(60)
        taken.append(0)
        for _ in range(150):
            try:
                worker.enter(limits)
                taken[-1] += 1
            except RateLimited:
                break
    results.put(taken)


def test_racing_processes_get_exactly_the_limit_between_them(tmp_path):
    context = multiprocessing.get_context("fork")
    barrier, results = context.Barrier(2), context.Queue()
    racers = [context.Process(target=_race, args=(tmp_path, at, barrier, results)) for at in (0, 1)]
    for racer in racers:
        racer.start()
    taken = [results.get(timeout=60) for _ in racers]
    for racer in racers:
        racer.join()
    assert [sum(pair) for pair in zip(*taken, strict=True)] == [150] * 40


def usage(worker, secret):
    row = Totals(worker.folder)[key_counter_id(key_digest(secret))]
    return [row[column] for column in KeyColumn]


def test_a_key_past_its_rate_is_refused_inline_unread_and_counted(worker):
    worker.publish(keys=[key("infer"), key("slow", requests_per_minute=2)])
    assert isinstance(worker.send(Request(key="slow")), Answer)
    assert worker.send(Request(x="bad", key="slow")).error.status == 400
    request = Request(key="slow")
    refusal = worker.open(request)
    assert (refusal.error.status, request.is_received) == (429, False)
    assert isinstance(worker.send(Request()), Answer)
    assert (usage(worker, "slow"), usage(worker, "infer")) == ([1, 1, 1], [1, 0, 0])
    assert worker.counts("1")[STATUS_COLUMNS[429]] == 1
    assert [error[1] for error in worker.stored_errors] == [400]
    assert [path.name for path in worker.folder.key_windows.iterdir()] == [key_digest("slow")]


def test_a_call_that_is_opened_and_dropped_holds_no_place(worker):
    worker.publish(keys=[key("one", requests_per_minute=1, max_concurrent=1)])
    opened = [worker.open(Request(key="one")) for _ in range(3)]
    assert all(isinstance(each, Call) for each in opened)
    assert isinstance(worker.plane.answer(opened[0], Request()), Answer)
    assert worker.plane.answer(opened[1], Request()).error.status == 429


def test_a_place_is_held_through_the_run_and_freed_however_it_ends(worker):
    worker.publish(keys=[key("one", max_concurrent=1)])
    running, may_end = threading.Event(), threading.Event()

    def run_and_fail():
        running.set()
        may_end.wait(60)
        raise MemoryError

    worker.backends["1"].before = run_and_fail
    with ThreadPoolExecutor() as pool:
        first = pool.submit(worker.send, Request(key="one"))
        assert running.wait(60)
        refusal = worker.send(Request(key="one", version="2"))
        may_end.set()
    assert "limit of 1 call at once" in refusal.error.message
    assert first.result().error.status == 503
    assert isinstance(worker.send(Request(key="one", version="2")), Answer)
