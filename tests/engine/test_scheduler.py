"""Whose run is next."""

import time
from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import strategies as st

from inference.engine import scheduler as module
from inference.engine.scheduler import BRIEF_NS, CREDIT_NS, Job, Line, Scheduler
from inference.engine.ticket import NO_PRIORITY, Ticket
from tests.support.properties import for_all

MS = 10**6


class Desk:
    """A scheduler with one CPU, whose runs end when the test says so."""

    def __init__(self, slots):
        self.scheduler, self.jobs, self.kinds = Scheduler(slots), {}, {}

    def line(self, merges=False):
        line = Line(on_gpu=False, gathers=False)
        self.kinds[line] = "alike" if merges else None
        return line

    def add(self, line, caller, priority=NO_PRIORITY):
        job = Job({}, [], Ticket(time.monotonic() + 60, caller, priority), 1, self.kinds[line])
        job.wake.acquire()
        self.jobs[job] = line
        self.scheduler.add(line, job)
        return job

    def running(self):
        return [job for job in self.jobs if job.has_turn]

    def finish(self, job, nanoseconds=BRIEF_NS):
        self.scheduler.finish(self.jobs.pop(job), job, [job], nanoseconds)

    def keep_busy(self, demand, costs, milliseconds):
        """Keeps up each caller's jobs, while the runs share the CPU. Returns the time of each."""
        for line, caller in demand:
            self.add(line, caller)
        used, done = Counter(), Counter()
        for _ in range(milliseconds):
            running = self.running()
            for job in running:
                caller = job.ticket.caller
                used[caller] += 1 / len(running)
                done[job] += 1 / len(running)
                if done[job] >= costs[caller]:
                    line = self.jobs[job]
                    self.finish(job, costs[caller] * MS)
                    self.add(line, caller)
        return used


@pytest.fixture
def desk(make_slots):
    return Desk(make_slots(cpus=1))


@pytest.mark.parametrize("costs", [{"a": 20, "b": 20, "c": 20}, {"a": 60, "b": 9, "c": 25}])
def test_callers_share_a_model_evenly_however_much_each_sends(desk, costs):
    line = desk.line()
    used = desk.keep_busy([(line, caller) for caller in "a" * 40 + "bb" + "c" * 5], costs, 20_000)
    assert min(used.values()) > 0.85 * max(used.values())


def test_calling_many_models_gets_no_more_of_the_host(desk):
    many = [(line, "many") for line in (desk.line() for _ in range(8)) for _ in range(3)]
    used = desk.keep_busy(many + [(desk.line(), "one")] * 3, {"many": 20, "one": 20}, 20_000)
    assert used["one"] > 0.8 * used["many"]


def test_a_long_run_holds_up_the_same_caller_s_other_model_only_briefly(desk, monkeypatch):
    slow, quick = desk.line(), desk.line()
    desk.finish(desk.add(quick, "a"))
    desk.add(slow, "a"), desk.add(desk.line(), "b")
    held = desk.add(quick, "a")
    assert not held.has_turn
    monkeypatch.setattr(module, "LONGEST_HOLD_SECONDS", 0)
    desk.scheduler.grant_turns()
    assert held.has_turn


def test_other_callers_runs_do_not_prolong_that_hold(desk, monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: now[0]))
    quick = desk.line()
    desk.finish(desk.add(quick, "a"), MS)
    desk.add(desk.line(), "a"), desk.add(desk.line(), "hung")
    held = desk.add(quick, "a")
    assert not held.has_turn
    for _ in range(3):
        now[0] += module.LONGEST_HOLD_SECONDS / 2
        desk.finish(desk.add(quick, "steady"), MS)
    assert held.has_turn


def test_a_lone_caller_s_models_do_not_wait_for_each_other(desk):
    assert all(desk.add(desk.line(), "a").has_turn for _ in range(5))


def test_a_newcomer_starts_beside_a_long_run_and_a_third_waits_for_one_run(desk):
    line = desk.line()
    bulk = [desk.add(line, "bulk") for _ in range(6)]
    second, third = desk.add(line, "second"), desk.add(line, "third")
    assert desk.running() == [bulk[0], second]
    desk.finish(bulk[0])
    assert desk.running() == [second, third]


def test_one_caller_s_brief_run_does_not_let_another_s_long_ones_overlap(desk):
    line = desk.line()
    bulk = [desk.add(line, "bulk") for _ in range(6)]
    for _ in range(2):
        query = desk.add(line, "quiet")
        assert desk.running() == [bulk[0], query]
        desk.finish(query, MS)


def test_idle_time_earns_only_a_little_credit(desk):
    line = desk.line(merges=True)
    desk.finish(desk.add(line, "late"), MS)
    desk.keep_busy([(line, "early")] * 2, {"early": 5}, 5000)
    used = desk.keep_busy([(line, "late")] * 2, {"early": 5, "late": 5}, 1000)
    assert used["late"] - used["early"] <= CREDIT_NS / MS + 20


def test_priority_orders_one_caller_s_jobs_and_takes_nothing_from_another(desk):
    line = desk.line(merges=True)
    desk.finish(desk.add(line, "a"), MS)
    desk.add(line, "a")
    none, low, high, again = (desk.add(line, "a", each) for each in (NO_PRIORITY, 5, 1, 1))
    other, order = desk.add(line, "b"), []
    for _ in range(5):
        desk.finish(desk.running()[0], MS)
        order += desk.running()
    assert order == [other, high, again, low, none]


STEP = st.tuples(st.integers(0, 2), st.sampled_from("abc"), st.sampled_from([0, 0, 1, 50]))


@for_all(st.lists(STEP, max_size=40))
def test_every_job_gets_its_turn_and_nothing_is_left_counted(make_slots, steps):
    desk = Desk(slots := make_slots(cpus=1))
    lines = [desk.line(merges=not at) for at in range(3)]
    for at, caller, milliseconds in steps:
        desk.add(lines[at], caller)
        if milliseconds:
            desk.finish(desk.running()[0], milliseconds * MS)
        assert all(len(line.running) <= slots.share + 1 for line in lines)
    while desk.jobs:
        desk.finish(desk.running()[0])
    assert slots.has_idle_cpu()


def test_a_small_request_starts_beside_a_run_that_is_too_large_to_merge(desk):
    line = desk.line(merges=True)
    desk.finish(desk.add(line, "quiet"), MS)
    desk.kinds[line] = None
    desk.add(line, "bulk")
    desk.kinds[line] = "alike"
    assert desk.add(line, "quiet").has_turn


def test_the_callers_in_a_batch_pay_for_it_by_size(desk):
    line = desk.line(merges=True)
    large, small = desk.add(line, "large"), Job({}, [], Ticket(0, "small"), elements=1)
    desk.finish(desk.add(desk.line(), "small"), 0)
    large.elements = 9
    desk.scheduler.finish(line, large, [large, small], 10 * MS)
    assert desk.scheduler._clocks == {"large": 9 * MS, "small": MS}
