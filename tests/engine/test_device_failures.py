"""The policy for a GPU's failures, with the runtime's errors injected into sessions on the CPU."""

from types import SimpleNamespace

import numpy as np
import onnxruntime as ort
import pytest

from inference.engine.onnx.runtime import CUDA_PROVIDER
from inference.errors import DeviceFull, DeviceLost
from tests.engine.running import infer
from tests.support import models

errors = ort.capi.onnxruntime_pybind11_state
OUT_OF_MEMORY = [
    errors.RuntimeException(
        "BFCArena::AllocateRawInternal Failed to allocate memory for requested buffer of size 4096"
    ),
    errors.Fail("CUDA failure 2: out of memory ; GPU=0 ; expr=cudaMalloc((void**)&p, size);"),
]
STICKY = [
    errors.Fail("CUDA failure 700: an illegal memory access was encountered"),
    *([errors.DeviceReset("reset")] if hasattr(errors, "DeviceReset") else []),
]


@pytest.fixture
def gpu(monkeypatch, make_engine, make_spec, checker):
    """An engine with two models on a pretend GPU, whose next runs or loads raise as is listed."""
    state = SimpleNamespace(runs=[], loads=[], providers=[])
    specs = [make_spec(models.times(factor), gpu=0) for factor in (2, 3)]
    report = checker.report(make_spec(models.times(2)))
    monkeypatch.setattr(type(checker), "report", lambda self, spec: report)

    class Session(ort.InferenceSession):
        def __init__(self, model, options, providers, **more):
            state.providers.append(providers[0][0])
            if state.loads:
                raise state.loads.pop()
            super().__init__(model, options, ["CPUExecutionProvider"], **more)
            self._native, self._sess = self._sess, SimpleNamespace(run=self._run)

        def get_providers(self):
            return [CUDA_PROVIDER]

        def _run(self, *arguments):
            if state.runs:
                raise state.runs.pop()
            return self._native.run(*arguments)

    monkeypatch.setattr(ort, "InferenceSession", Session)
    monkeypatch.setattr(ort, "preload_dlls", lambda: None)
    engine = make_engine(gpu_memory=(2**30,))
    state.warm = lambda: [engine.is_warm(spec) for spec in specs]
    state.infer = lambda at: infer(engine, specs[at], x=np.float32([1]))[0]
    assert state.infer(0) == [2]
    yield state
    assert set(state.providers) == {CUDA_PROVIDER}  # It never turned to the CPU.


@pytest.mark.parametrize("error", OUT_OF_MEMORY)
def test_a_run_that_is_out_of_memory_evicts_and_is_retried_once(gpu, error):
    gpu.infer(1)
    gpu.runs += [error]
    assert gpu.infer(0) == [2]
    assert gpu.warm() == [True, False]
    gpu.infer(1)
    gpu.runs += [error] * 3
    with pytest.raises(DeviceFull):
        gpu.infer(0)
    assert len(gpu.runs) == 1


def test_a_load_that_is_out_of_memory_evicts_and_is_retried(gpu):
    gpu.loads += OUT_OF_MEMORY[:1]
    assert gpu.infer(1) == [3]
    assert gpu.warm() == [False, True]


@pytest.mark.parametrize("error", STICKY)
def test_a_sticky_error_is_not_retried(gpu, error):
    gpu.runs += [error] * 2
    with pytest.raises(DeviceLost):
        gpu.infer(0)
    assert len(gpu.runs) == 1
