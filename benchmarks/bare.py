"""ONNX Runtime with no server around it."""

import multiprocessing
import time
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from inference.engine.onnx.runtime import CPU_PROVIDER, CUDA_PROVIDER
from inference.schema.signature import Tensors

GPU_BATCHES = (1, 2, 4, 8, 16, 32)
FEWEST_GPU_RUNS = 4  # a second. A larger batch gains nothing over one that takes so long.


def open_bare(path: Path, threads: int, device: str = "cpu") -> Any:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    if device == "cpu":
        return ort.InferenceSession(path, options, [CPU_PROVIDER])
    ort.preload_dlls()
    session = ort.InferenceSession(path, options, [(CUDA_PROVIDER, {"use_tf32": "0"})])
    assert CUDA_PROVIDER in session.get_providers(), "the CUDA provider did not start"
    return session


def expected_outputs(path: Path, tensors: Tensors) -> dict[str, Any]:
    session = open_bare(path, 1)
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(names, tensors), strict=True))


def _loop(path: Path, tensors: Tensors, threads: int, seconds: float, ready: Any) -> float:
    session = open_bare(path, threads)
    session.run(None, tensors)
    ready.wait()
    return _rate(session, tensors, seconds)


def _rate(session: Any, tensors: Tensors, seconds: float) -> float:
    started, runs = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - started) < seconds:
        session.run(None, tensors)
        runs += 1
    return runs / elapsed


def bare_rate(path: Path, tensors: Tensors, seconds: float, processes: int, threads: int) -> float:
    """Runs a second, of so many processes side by side."""
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(processes, context) as pool:
        arguments = (path, tensors, threads, seconds, manager.Barrier(processes))
        loops = [pool.submit(_loop, *arguments) for _ in range(processes)]
        return sum(loop.result() for loop in loops)


def _try_batches(path: Path, tensors: Mapping[str, Any], seconds: float) -> float:
    session, best = open_bare(path, 1, "cuda"), 0.0
    for copies in GPU_BATCHES:
        batch = {name: np.concatenate([array] * copies) for name, array in tensors.items()}
        for _ in range(2):  # One run plans for a new shape, and the next lays out its memory.
            session.run(None, batch)
        rate = _rate(session, batch, seconds / len(GPU_BATCHES))
        best = max(best, copies * rate)
        if rate < FEWEST_GPU_RUNS:
            break
    return best


def best_gpu_rate(path: Path, tensors: Tensors, seconds: float) -> float:
    """Returns requests a second on the GPU, at whichever batch size is best.

    A child process measures them all, so that the GPU's memory is free again afterwards.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_try_batches, path, tensors, seconds).result()
