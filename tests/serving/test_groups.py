"""Requests that are answered together keep every check, and are each counted."""

from dataclasses import replace

import pytest

from inference.codecs.patterns import JsonPattern
from inference.serving.call import Group
from inference.serving.groups import LONGEST_PAUSE, MOST_FORMS, SeriesByForm
from inference.system.counters import Column
from tests.catalogue.records import alias, key, session
from tests.serving.fakes import Request

PAIRS = [1, 2], [3, 4], [5, 6]
DOUBLED = [b'{"y":[2.0,4.0]}', b'{"y":[6.0,8.0]}', b'{"y":[10.0,12.0]}']


def send_group(worker, values=PAIRS, **fields):
    requests = [Request(x, **fields) for x in values]
    group = Group(requests[0], [each.body for each in requests], "a form")
    return worker.plane.attempt_group(group, lambda answer: answer.body)


def teach(worker, version="1"):
    worker.send(Request([1000, 1000], version))
    worker.backends["1"].calls.clear()


def test_a_group_takes_one_run_and_each_request_is_counted(worker):
    teach(worker)
    assert send_group(worker) == DOUBLED
    assert worker.backends["1"].calls == ["run_inline"]
    counts = worker.counts("1")
    assert [counts[each] for each in (Column.SUCCESSES, Column.ROWS, Column.MERGED)] == [4, 8, 2]


@pytest.mark.parametrize("most_rows", [1, 5])
def test_a_preset_s_largest_batch_is_kept_to(worker, most_rows):
    worker.publish(
        sessions=[session("m", "1", preset="p")],
        aliases=[],
        presets={"p": {"max_batch_size": most_rows}},
    )
    teach(worker)
    assert send_group(worker) == DOUBLED
    assert worker.backends["1"].calls == ["run_inline"] * 3


@pytest.mark.parametrize(
    "finding", [{"unmerged_because": "it sums rows"}, {"overhead_elements": 0}]
)
def test_a_model_that_is_not_batched_runs_once_for_each(worker, finding):
    worker.report = replace(worker.report, **finding)
    teach(worker)
    assert send_group(worker) == DOUBLED
    assert (worker.backends["1"].calls, worker.counts("1")[Column.MERGED]) == (
        ["run_inline"] * 3,
        0,
    )


@pytest.mark.parametrize(
    "values", [[[1, 2], [3, "x"]], [[1, 2], [3]], [[1], [2]], [[1, 2], [10**9, 10**9]]]
)
def test_a_group_with_a_bad_or_unfamiliar_request_is_left_uncounted(worker, values):
    teach(worker)
    assert send_group(worker, values) is None
    assert (worker.backends["1"].calls, worker.outcomes()) == ([], (1, 0))


def test_a_run_that_fails_leaves_the_group_uncounted(worker):
    teach(worker)
    worker.backends["1"].before = lambda: 1 / 0
    assert (send_group(worker), worker.outcomes()) == (None, (1, 0))


@pytest.mark.parametrize(
    "keys", [[], [key("infer", "read")], [key("infer", requests_per_minute=100)]]
)
def test_a_change_to_the_key_holds_for_the_very_next_group(worker, keys):
    teach(worker)
    assert send_group(worker) == DOUBLED
    worker.publish(keys=keys)
    assert send_group(worker) is None


def test_a_version_that_is_set_aside_answers_no_group(worker):
    teach(worker)
    worker.set_aside["1"] = "it has crashed"
    assert send_group(worker) is None


@pytest.mark.parametrize(
    "rule", [{"split": "2", "split_percent": 1e-9}, {"shadow": "2", "shadow_percent": 50}]
)
def test_a_split_or_a_shadow_has_each_request_take_its_own_way(worker, rule):
    worker.publish(aliases=[alias("m", "plain", "1"), alias("m", "other", "1", **rule)])
    teach(worker)
    assert send_group(worker, version="plain") == DOUBLED
    assert send_group(worker, version="other") is None


def test_groups_that_never_fit_are_seldom_tried_and_later_ones_that_fit_are_taken_again(worker):
    teach(worker)
    tried = 0
    for _ in range(10 * LONGEST_PAUSE):
        first = Request([1, 2])
        worker.plane.attempt_group(Group(first, [first.body, b"{}"], "a form"), repr)
        tried += first.is_received
    assert tried < 20
    outcomes = [send_group(worker) for _ in range(LONGEST_PAUSE + 3)]
    assert outcomes[-3:] == [DOUBLED] * 3


def test_requests_with_a_timeout_go_alone_and_are_seldom_decoded_twice(worker, monkeypatch):
    teach(worker)
    stacks = []
    monkeypatch.setattr(JsonPattern, "stack", lambda self, bodies: stacks.append(bodies))
    firsts = [Request([1, 2], timeout=5) for _ in range(LONGEST_PAUSE)]
    for first in firsts:
        assert worker.plane.attempt_group(Group(first, [first.body] * 2, "a form"), repr) is None
    assert not stacks
    assert 0 < sum(first.is_received for first in firsts) < 10


def test_the_forms_that_are_remembered_are_bounded():
    series = SeriesByForm()
    assert len({series[form] for form in range(2 * MOST_FORMS)}) > len(series) == MOST_FORMS
