"""The data plane ends each sampled call's trace once, with the stages that it has been through."""

from types import SimpleNamespace

import pytest

from inference.errors import TimedOut
from inference.monitoring.tracing.spans import MOST_SPANS, Trace
from inference.serving.call import Group
from tests.serving.fakes import Request


@pytest.fixture
def traces():
    sent = []

    def send(trace):
        spans = sorted(trace.spans, key=lambda span: (span.start, span.end))
        sent.append(SimpleNamespace(root=trace, names=[span.name for span in spans]))

    return SimpleNamespace(
        sent=sent, begin=lambda: Trace({"ortsite.protocol": "http"}, None, None, send)
    )


def send(worker, traces, request):
    worker.plane.answer(worker.plane.open(request, "id", traces.begin()), request)
    (sent,) = traces.sent
    traces.sent.clear()
    return sent


def test_an_inline_call_has_no_wait_and_one_that_comes_back_is_traced_once(worker, traces):
    queued = ["receive", "decode", "queue", "run", "encode"]
    assert send(worker, traces, Request([1000, 1000])).names == queued
    assert send(worker, traces, Request([1, 2])).names == ["decode", "run", "encode"]
    assert send(worker, traces, Request([1, 2, 3])).names == queued


@pytest.mark.parametrize(
    ("sent", "name", "status"),
    [
        (Request(key="wrong"), "infer", 401),
        (Request(version="absent"), "infer", 404),
        (Request(["a"]), "infer m", 400),
    ],
)
def test_a_caller_s_mistake_is_recorded_but_is_no_error(worker, traces, sent, name, status):
    root = send(worker, traces, sent).root
    assert (root.name, root.attributes["ortsite.status"], root.is_failed) == (name, status, False)


def test_a_failed_run_keeps_the_stages_before_it(worker, traces):
    def fail():
        raise TimedOut("too late")

    worker.backends["1"].before = fail
    sent = send(worker, traces, Request())
    assert sent.names == ["receive", "decode", "run"]
    assert (sent.root.is_failed, sent.root.attributes["error.type"]) == (True, "timeout_error")


def test_a_group_that_falls_apart_sends_nothing(worker, traces):
    worker.send(Request([1000, 1000]))
    first = Request([1, 2])
    group = Group(first, [first.body, b"{}"], "a form", [traces.begin()])
    assert worker.plane.attempt_group(group, repr) is None
    assert not traces.sent


def test_the_spans_of_very_many_runs_are_cut(worker, traces):
    trace = traces.begin()
    trace.decoded(trace.start, is_queued=False)
    for _ in range(3 * MOST_SPANS):
        trace.add_run(trace.start + 1, trace.start + 2, 1)
    trace.answered(worker.catalogue.find("m", "1"), trace.start + 2, trace.start + 3, 1)
    assert traces.sent[0].names == ["decode", *["run"] * MOST_SPANS, "encode"]
    assert trace.attributes["ortsite.spans_cut"]
