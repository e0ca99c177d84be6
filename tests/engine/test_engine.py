import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from inference.engine.onnx.runner import Runner
from inference.engine.report import SHARED_WEIGHTS
from inference.errors import BadRequest, LoadFailed, TimedOut
from inference.system.worker_table import REQUESTS
from tests.support import models
from tests.support.clients import eventually
from tests.support.models import INT64, build, node, tensor


def infer(engine, spec, names=("y",), seconds=60, **tensors):
    return engine.infer(spec, tensors, list(names), time.monotonic() + seconds)


def test_a_model_is_built_once_however_many_want_it(make_engine, make_spec):
    engine, spec = make_engine(), make_spec(models.times(2))
    with ThreadPoolExecutor(8) as pool:
        loaded = set(pool.map(lambda _: engine.cache.get(spec, time.monotonic() + 60), range(8)))
    assert len(loaded) == 1


def test_the_least_recently_used_model_makes_room(make_engine, make_spec, trials):
    specs = [make_spec(models.dense(seed=seed)[0]) for seed in range(3)]
    costs = [trials.run(spec).memory_per_worker(1) for spec in specs]
    engine = make_engine(budget=sum(costs) - 1)
    for at in (0, 1, 0, 2):
        infer(engine, specs[at], x=np.ones((1, 600), np.float32))
    assert engine.cache.warm.keys() == {specs[0].key, specs[2].key}


def test_weights_are_mapped_from_one_shared_file(make_engine, make_spec, trials):
    content, weights = models.dense()
    engine, spec = make_engine(), make_spec(content)
    (output,), _, _ = infer(engine, spec, x=np.eye(600, dtype=np.float32))
    np.testing.assert_array_equal(output, weights)
    assert str(trials.folder(spec) / SHARED_WEIGHTS) in Path("/proc/self/maps").read_text()


def test_a_lone_request_gets_every_cpu_and_a_crowd_one_each(make_engine, make_spec, monkeypatch):
    threads, run = [], Runner.run

    def noting(self, *arguments):
        threads.append(self.session.get_session_options().intra_op_num_threads)
        return run(self, *arguments)

    monkeypatch.setattr(Runner, "run", noting)
    engine, spec = make_engine(cpus=3), make_spec(models.dense()[0])

    def threads_used():
        infer(engine, spec, x=np.ones((2000, 600), np.float32))
        return threads[-1]

    eventually(lambda: threads_used() == threads_used() == 3)
    engine.host.count(REQUESTS, 5)
    assert threads_used() == 1


def test_a_run_is_stopped_at_its_deadline(make_engine, make_spec):
    engine, spec = make_engine(), make_spec(models.looping())
    infer(engine, spec, steps=np.array(1))
    threading.Timer(0.5, engine.host.stop_overdue_runs).start()
    with pytest.raises(TimedOut):
        infer(engine, spec, seconds=0.1, steps=np.array(10**12))
    assert infer(engine, spec, steps=np.array(1))[0] == [128]


def test_one_bad_request_in_a_batch_fails_alone(make_engine, make_spec):
    lookup = build(
        [node("Gather", "table x", "y")],
        [tensor("x", ["N"], INT64)],
        [tensor("y")],
        table=np.float32([5, 6, 7]),
    )
    engine, spec = make_engine(), make_spec(lookup, max_batch_size=4, max_batch_wait_ms=5000)

    def call(index):
        try:
            (output,), _, batch = infer(engine, spec, x=np.array([index]))
        except BadRequest as error:
            return "Shapes received: 'x' [1]" in str(error), None
        return output.tolist(), batch

    with ThreadPoolExecutor(4) as pool:
        answers, batches = zip(*pool.map(call, [0, 1, 2, 1]), strict=True)
        assert (answers, sorted(batches)) == (([5], [6], [7], [6]), [0, 0, 0, 4])
        assert [answer for answer, _ in pool.map(call, [0, 99, 2, 1])] == [[5], True, [7], [6]]


def test_a_model_that_crashes_the_runtime_is_refused(trials, make_spec):
    constants = {"low": np.int32([-(2**31)]), "minus": np.int32([-1])}
    crashing = build([node("Div", "low minus", "y")], [], [tensor("y", [1], 6)], **constants)
    with pytest.raises(LoadFailed, match="crashed ONNX Runtime"):
        trials.run(make_spec(crashing))


@pytest.mark.parametrize(
    ("limit", "message"),
    [({"seconds": 0.01}, "--load-timeout"), ({"memory": 2**20}, "more than 1 MiB")],
)
def test_a_trial_is_ended_at_its_limits(trials, make_spec, limit, message):
    with pytest.raises(LoadFailed, match=message):
        replace(trials, **limit).run(make_spec(models.times(2)))


def test_a_model_that_is_in_use_finishes_before_its_room_is_taken(make_engine, make_spec):
    engine, slow, other = (
        make_engine(cpus=2, budget=1),
        make_spec(models.looping()),
        make_spec(models.times(2)),
    )
    infer(engine, slow, steps=np.array(1))
    lane = engine.cache.warm[slow.key].lane
    with ThreadPoolExecutor() as pool:
        running = pool.submit(infer, engine, slow, steps=np.array(30_000))
        eventually(lambda: lane.in_use)
        assert infer(engine, other, x=np.float32([1]))[0] == [2]
        assert not lane.in_use
    assert running.result()[0] == [128]


def test_what_a_preset_keeps_warm_and_what_an_alias_names_are_evicted_last(
    make_engine, make_spec, trials
):
    specs = [make_spec(models.dense(seed=seed)[0], keep_warm=seed == 0) for seed in range(5)]
    costs = [trials.run(spec).memory_per_worker(1) for spec in specs]
    engine = make_engine(budget=3 * max(costs))
    engine.cache.favoured = {specs[1].key}
    for spec in specs:
        infer(engine, spec, x=np.ones((1, 600), np.float32))
    assert (
        {specs[0].key, specs[1].key, specs[4].key}
        <= engine.cache.warm.keys()
        < {spec.key for spec in specs}
    )
