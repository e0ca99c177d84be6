import threading
import time
from pathlib import Path

import numpy as np
import pytest

from inference.engine.onnx.runner import Runner
from inference.engine.report import SHARED_WEIGHTS
from inference.errors import TimedOut
from inference.system.worker_table import REQUESTS
from tests.engine.running import infer
from tests.support import models
from tests.support.clients import eventually


def test_weights_are_mapped_from_one_shared_file(make_engine, make_spec, checker):
    content, weights = models.dense()
    engine, spec = make_engine(), make_spec(content)
    (output,), _, _ = infer(engine, spec, x=np.eye(600, dtype=np.float32))
    np.testing.assert_array_equal(output, weights)
    assert str(checker.folder(spec) / SHARED_WEIGHTS) in Path("/proc/self/maps").read_text()


def test_a_lone_request_gets_every_cpu_and_a_crowd_one_each(
    make_slots, make_engine, make_spec, monkeypatch
):
    threads, run = [], Runner.run

    def noting(self, *arguments):
        threads.append(self.session.get_session_options().intra_op_num_threads)
        return run(self, *arguments)

    monkeypatch.setattr(Runner, "run", noting)
    slots = make_slots(cpus=3)
    engine, spec = make_engine(slots), make_spec(models.dense()[0])

    def threads_used():
        infer(engine, spec, x=np.ones((2000, 600), np.float32))
        return threads[-1]

    eventually(lambda: threads_used() == threads_used() == 3)
    slots.count(REQUESTS, 5)
    assert threads_used() == 1


def test_a_run_is_stopped_at_its_deadline(make_slots, make_engine, make_spec):
    slots = make_slots()
    engine, spec = make_engine(slots), make_spec(models.looping())
    infer(engine, spec, steps=np.array(1))
    threading.Timer(0.5, slots.stop_overdue_runs).start()
    with pytest.raises(TimedOut):
        infer(engine, spec, seconds=0.1, steps=np.array(10**12))
    assert infer(engine, spec, steps=np.array(1))[0] == [128]


def test_a_crash_in_a_warm_up_would_be_blamed_on_the_model(
    make_slots, make_engine, make_spec, monkeypatch
):
    slots, spec, suspects = make_slots(), make_spec(models.times(2)), []
    monkeypatch.setattr(Runner, "run", lambda *_: suspects.append(slots.crash_log.own_cell()[0]))
    make_engine(slots).load(spec, time.monotonic() + 60)
    assert suspects == [spec.content_number]
