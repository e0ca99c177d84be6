"""An isolated model, in a real process of its own, behind one or two workers' engines."""

import gc
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import psutil
import pytest

from inference.engine.engine import Engine
from inference.engine.onnx.backend import OnnxLoader
from inference.engine.process import backend
from inference.engine.process.backend import ProcessLoader
from inference.engine.process.link import KILLED, Connection
from inference.errors import BadRequest, TimedOut, Unavailable
from inference.system.crash_log import running_models
from inference.system.run_folder import RunFolder
from tests.engine.running import infer
from tests.support import models
from tests.support.clients import eventually

pytestmark = pytest.mark.slow


class Host:
    def __init__(self, folder, make_slots, checker, make_spec):
        self.folder, self.blamed, self.engines = RunFolder(folder), [], []
        self.folder.root.mkdir(parents=True, exist_ok=True)
        self._parts = make_slots, checker, make_spec

    def worker(self, **limits):
        make_slots, checker, _ = self._parts
        slots = make_slots(**limits)

        def blame(culprits, process):
            self.blamed += [(each.reason, process) for each in culprits]

        loader = ProcessLoader(OnnxLoader(slots), slots, self.folder, checker, blame)
        self.engines.append(Engine(slots, checker, loader))
        return self.engines[-1]

    def spec(self, content, name="own", **options):
        return replace(self._parts[2](content, **options), own_process=name)

    def processes(self):
        found = []
        for child in psutil.Process().children():
            try:
                if any(str(self.folder.root) in each.path for each in child.open_files()):
                    found.append(child.pid)
            except psutil.Error:
                pass  # It has just ended.
        return found


@pytest.fixture
def host(tmp_path, make_slots, checker, make_spec):
    # The folder's path is longer than a socket's may be.
    host = Host(tmp_path / ("deep" * 30), make_slots, checker, make_spec)
    yield host
    for engine in host.engines:
        engine.retain(())
    gc.collect()  # pytest's record of an error leads to the backend that raised it.
    eventually(lambda: not host.processes())


def divide(engine, spec, a=6, b=2):
    return infer(engine, spec, a=np.array([a]), b=np.array([b]))[0]


def test_two_workers_share_one_process_until_neither_wants_it(host):
    (content, weights), first, second = models.dense(), host.worker(), host.worker()
    spec = host.spec(content)
    for engine in (first, second):
        (output,), _, _ = infer(engine, spec, x=np.eye(600, dtype=np.float32))
        infer(engine, spec, x=np.zeros((600, 600), np.float32))  # This reuses the shared memory.
        np.testing.assert_array_equal(output, weights)
    (process,) = host.processes()
    assert not first.may_run_inline(spec)
    first.retain(())
    with pytest.raises(BadRequest, match="Shapes received"):
        infer(second, spec, x=np.ones((1, 5), np.float32))
    assert host.processes() == [process]


def test_a_crash_fails_one_call_and_is_blamed_once(host):
    engine, other = host.worker(), host.worker()
    fatal, bystander = host.spec(models.dividing()), host.spec(models.dividing(), "other")
    assert divide(engine, fatal) == divide(other, fatal) == divide(engine, bystander) == [3]
    with pytest.raises(Unavailable, match="process ended"):
        divide(engine, fatal, -(2**63), -1)
    ((reason, process),) = eventually(lambda: host.blamed)
    assert (reason.startswith("crashed (floating"), process) == (True, "own")
    assert divide(other, fatal) == divide(engine, fatal) == divide(engine, bystander) == [3]
    assert len(host.blamed) == 1


def test_a_process_that_is_killed_from_outside_is_replaced_with_no_blame(host):
    engine, spec = host.worker(), host.spec(models.dividing())
    divide(engine, spec)
    os.kill(*host.processes(), signal.SIGKILL)
    eventually(lambda: engine.unload_unused() or not engine.is_warm(spec))
    assert (divide(engine, spec), host.blamed) == ([3], [])


def test_a_run_is_stopped_at_its_deadline_and_a_stuck_one_ends_its_process(host):
    engine = host.worker(request_timeout=0.3)
    endless, sticky = host.spec(models.looping()), host.spec(models.sticky(), "sticky")
    infer(engine, endless, steps=np.array(1))
    with pytest.raises(TimedOut, match="was stopped"):
        infer(engine, endless, seconds=0.2, steps=np.array(10**12))
    infer(engine, sticky, size=np.array([1, 1, 1000, 1000]))
    with pytest.raises(TimedOut, match="could not be stopped"):
        infer(engine, sticky, seconds=1, size=np.array([1, 1, 3000, 3000]))
    assert eventually(lambda: host.blamed) == [("stuck inside one operator", "sticky")]


def test_a_process_that_is_killed_during_a_run_is_blamed_once(host):
    engine, other, spec = host.worker(), host.worker(), host.spec(models.looping())
    infer(engine, spec, steps=np.array(1)), infer(other, spec, steps=np.array(1))
    with ThreadPoolExecutor() as pool:
        call = pool.submit(infer, engine, spec, seconds=20, steps=np.array(10**12))
        eventually(lambda: running_models(host.folder.model_process("own").crash))
        os.kill(*host.processes(), signal.SIGKILL)
    assert "process ended" in str(call.exception())
    infer(other, spec, steps=np.array(1)), infer(engine, spec, steps=np.array(1))
    assert host.blamed == [(KILLED, "own")]


def test_a_frozen_process_is_replaced(host, checker, monkeypatch):
    engine, spec = host.worker(), host.spec(models.dividing())
    divide(engine, spec)
    (frozen,) = host.processes()
    with monkeypatch.context() as patch:
        patch.setattr(backend, "LAST_RESORT_SECONDS", 1 - checker.seconds)
        time.sleep(2 * backend.KEEP_SECONDS)
        os.kill(frozen, signal.SIGSTOP)
        eventually(lambda: not psutil.pid_exists(frozen))
    assert (divide(engine, spec), host.blamed) == ([3], [])


def test_a_reply_that_could_not_be_read_never_reaches_the_next_caller(host, monkeypatch):
    engine, spec = host.worker(), host.spec(models.dividing())
    divide(engine, spec)
    receive, caller = Connection.receive, threading.current_thread()

    def fail_for_the_caller(connection, copy):
        if threading.current_thread() is caller:
            raise MemoryError
        return receive(connection, copy)

    monkeypatch.setattr(Connection, "receive", fail_for_the_caller)
    with pytest.raises(MemoryError):
        divide(engine, spec, 100, 1)
    monkeypatch.undo()
    assert divide(engine, spec) == [3]
