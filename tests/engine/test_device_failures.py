"""The rules for a GPU's memory and failures, in an engine that holds a simulated one."""

import ctypes
import gc
import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from types import SimpleNamespace

import numpy as np
import pynvml
import pytest

from benchmarks.simulated_gpu import installing
from benchmarks.simulated_gpu.cards import MIB, Cards, Memory
from benchmarks.simulated_gpu.libraries import NAME, uuid_of
from inference.engine import devices
from inference.engine.budget import GpuBudget
from inference.engine.cuda import memory
from inference.engine.engine import Engine
from inference.engine.limits import Limits
from inference.engine.load_check import in_child
from inference.engine.load_check.checker import LoadChecker
from inference.engine.onnx import cuda_probe, cuda_start, runtime
from inference.engine.onnx.backend import OnnxLoader
from inference.engine.onnx.gpu_backend import GpuLoader
from inference.engine.onnx.opening import open_on_gpu
from inference.engine.report import LoadReport, plain_form
from inference.errors import DeviceFull, DeviceLost, DeviceUnreachable, LoadFailed, Unavailable
from tests.engine.running import infer
from tests.gpu import models
from tests.support import cuda_errors
from tests.support.clients import eventually

GPU = devices.Gpu(NAME, 256 * MIB, str(uuid_of(0)))
CACHES = (
    devices.find_cuda,
    memory._handle,
    cuda_start.start_device,
    runtime._preload_cuda_libraries,
)


@pytest.fixture
def cards(tmp_path, monkeypatch):
    cards = Cards.create(tmp_path / "gpus", memory=GPU.memory, run_seconds=0)
    installing.replace_libraries(cards, monkeypatch.setattr)
    installing.replace_runtime(cards, monkeypatch.setattr)
    monkeypatch.setattr(pynvml, "CDLL", ctypes.CDLL)
    monkeypatch.setattr(pynvml, "nvmlLib", None)
    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer_cache", {})
    monkeypatch.setenv(devices.FOUND_VARIABLE, json.dumps(asdict(devices.Cuda((GPU,)))))
    monkeypatch.setattr(in_child.threading, "Timer", lambda *_: SimpleNamespace(start=lambda: None))
    for each in CACHES:
        each.cache_clear()
    gc.disable()  # What has failed must be freed at once, and not by a later collection.
    yield cards
    gc.enable()
    for each in CACHES:
        each.cache_clear()


def check_here(spec):
    *_, last = in_child.check(spec.digest, str(spec.path), {}, spec.gpu, "")
    return LoadReport(**last)


@pytest.fixture
def gpu(cards, tmp_path, make_slots, make_spec):
    """An engine, and three models that it has not loaded yet."""
    specs = [
        make_spec(each, gpu=0) for each in (models.wide(1), models.wide(2), models.convolution())
    ]
    reports = {spec.key: check_here(spec) for spec in specs}

    class Checker(LoadChecker):
        def report(self, spec):
            return reports[spec.key]

    slots, other = make_slots(gpus=(GPU,), held_gpu=0), Memory(cards, 0)
    engine = Engine(slots, Checker(tmp_path, 60, 0), GpuLoader(slots))

    def run(at, rows=1):
        return np.max(infer(engine, specs[at], x=np.ones((rows, 1), np.float32))[0])

    return SimpleNamespace(
        run=run,
        warm=lambda: [engine.is_warm(spec) for spec in specs],
        fill=lambda leaving=0: other.resize(other.size + cards.free(0) - leaving * MIB),
        engine=engine,
        reports=list(reports.values()),
    )


@pytest.mark.parametrize("name", cuda_errors.OUT_OF_MEMORY)
def test_a_run_that_is_out_of_memory_evicts_and_is_tried_again(cards, gpu, name):
    assert [gpu.run(0), gpu.run(1)] == [1, 2]
    cards.fail_next("run", "Mul", cuda_errors.OUT_OF_MEMORY[name]())
    assert gpu.run(0) == 1
    assert gpu.warm() == [True, False, False]


def test_a_run_that_never_fits_is_refused_and_the_model_goes_on(gpu):
    with pytest.raises(DeviceFull):
        gpu.run(0, rows=300)
    assert gpu.run(0) == 1


def test_a_load_that_is_out_of_memory_evicts_and_is_tried_just_once_more(cards, gpu):
    gpu.run(0)
    cards.fail_next("load", "Mul", cuda_errors.load_is_out_of_memory())
    assert gpu.run(1) == 2
    assert gpu.warm() == [False, True, False]
    cards.fail_next("load", "Conv", cuda_errors.load_is_out_of_memory(), times=3)
    with pytest.raises(DeviceFull):
        gpu.run(2)
    assert len(cards.pending_faults()) == 1
    eventually(lambda: cards.used() == cards.settings.context_bytes)


def test_a_session_that_has_failed_to_load_is_freed_before_the_next_try(cards, gpu):
    gpu.fill(leaving=7)  # That is enough for one copy that has run, and not for half another too.
    cards.fail_next("run", "Mul", cuda_errors.arena_is_full())
    assert gpu.run(0) == 1


@pytest.mark.parametrize("name", cuda_errors.STICKY)
def test_a_sticky_error_is_not_tried_again(cards, gpu, name):
    gpu.run(0)
    cards.fail_next("run", "Mul", cuda_errors.STICKY[name](), times=2)
    with pytest.raises(DeviceLost):
        gpu.run(0)
    assert len(cards.pending_faults()) == 1


def test_an_unknown_device_error_evicts_nothing(cards, gpu):
    assert [gpu.run(0), gpu.run(1)] == [1, 2]
    cards.fail_next("run", "Mul", cuda_errors.OTHER_DEVICE_ERRORS["cufft"]())
    with pytest.raises(Unavailable, match="CUFFT"):
        gpu.run(0)
    assert gpu.warm() == [True, True, False]


def test_a_gpu_with_no_room_for_a_context_is_unreachable(cards, gpu):
    cards.contexts.clear()
    cuda_start.start_device.cache_clear()
    gpu.fill()
    with pytest.raises(DeviceUnreachable, match="GPU 0 cannot be reached"):
        gpu.run(0)
    assert len(gpu.engine.unreachable()) == 1


def test_a_convolution_that_has_failed_never_runs_on_its_old_plan(cards, gpu):
    gpu.run(2)
    gpu.run(0, rows=100)
    gpu.fill(leaving=10)
    assert gpu.run(2, rows=50) == 1
    assert not cards.is_broken


def test_many_callers_share_two_threads(cards, gpu):
    with ThreadPoolExecutor(32) as pool:
        assert set(pool.map(lambda _: gpu.run(0, rows=4), range(64))) == {1}
    assert len(cards.threads(os.getpid()) - {os.getpid()}) <= 2


def test_a_load_takes_the_room_of_buffers_before_that_of_a_model(gpu):
    gpu.run(0, rows=100)
    gpu.fill(leaving=1)
    gpu.run(1)
    assert gpu.warm() == [True, True, False]


def test_a_load_evicts_for_what_other_programs_have_taken(gpu):
    gpu.run(0)
    gpu.run(1)
    gpu.fill(leaving=1)
    gpu.engine.trim_memory()
    gpu.fill(leaving=1)
    gpu.run(2)
    assert gpu.warm()[0] is False


def test_models_share_what_a_program_that_holds_most_of_the_gpu_has_left(gpu):
    gpu.fill(leaving=25)
    assert [gpu.run(0), gpu.run(1)] == [1, 2]
    assert gpu.warm() == [True, True, False]


def test_a_model_with_convolutions_costs_a_session_for_each_thread(gpu):
    budget = GpuBudget(Limits(1, 1, None, 0, (GPU,), gpu_threads=3), 0)
    costs = [budget.cost(None, report) / report.gpu_memory for report in gpu.reports]
    assert costs == [1, 1, 3]


def test_without_nvml_the_budget_counts_the_models_alone(cards):
    cards.settings = replace(cards.settings, has_nvml=False)
    budget = GpuBudget(Limits(1, 1, None, 0, (GPU,)), 0)
    assert budget.room(100 * MIB) == pytest.approx(0.9 * GPU.memory - 100 * MIB)


def test_under_auto_a_tree_stays_in_the_worker_and_may_run_inline(
    cards, tmp_path, make_slots, make_spec
):
    class Checker(LoadChecker):
        def report(self, spec):
            return check_here(spec)

    slots, spec = make_slots(gpus=(GPU,)), make_spec(models.tree(), gpu=0, device="auto")
    engine = Engine(slots, Checker(tmp_path, 60, 0), OnnxLoader(slots))
    assert infer(engine, spec, x=np.float32([[1]]))[0] == [[20]]
    assert engine.may_run_inline(spec)
    assert not engine.is_on_gpu(spec)


@pytest.mark.parametrize(
    ("operator", "error", "words"),
    [
        ("MatMul", cuda_errors.UNSUPPORTED_ARCHITECTURE["cublas"], "sm_90, is not .* by cuBLAS"),
        ("Conv", cuda_errors.OTHER_DEVICE_ERRORS["no cudnn"], "a test of cuDNN failed"),
        ("Add", cuda_errors.UNSUPPORTED_ARCHITECTURE["launch"], "the runtime's own kernels"),
    ],
)
def test_the_probe_names_the_part_that_does_not_work(cards, operator, error, words):
    cards.fail_next("run", operator, error())
    with pytest.raises(LoadFailed, match=words):
        list(cuda_probe.probe())


@pytest.mark.parametrize("name", cuda_errors.OUT_OF_MEMORY)
def test_the_probe_does_not_give_up_a_gpu_that_is_only_full(cards, name):
    cards.fail_next("run", "Conv", cuda_errors.OUT_OF_MEMORY[name]())
    *_, found = cuda_probe.probe()
    assert found["gpus"][0]["problem"].startswith("a test of cuDNN failed")


def test_the_simulated_gpu_has_the_faults_that_the_server_must_make_up_for(cards, make_spec):
    def bare(content):
        spec = make_spec(content, gpu=0)
        return open_on_gpu(spec, spec.options, plain_form(), spec.path.parent)

    (rows,) = bare(models.embedding()).run(None, {"i": np.array([-1, 4, -5])})
    assert rows.tolist() == [[6, 7], [0, 0], [0, 0]]
    session, many = bare(models.convolution()), {"x": np.ones((300, 1), np.float32)}
    for text in ("Failed to allocate", "illegal memory access"):
        with pytest.raises(Exception, match=text):
            session.run(None, many)
