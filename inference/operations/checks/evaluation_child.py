"""Runs a job on a model in a child process, so that it disturbs no serving."""

import math
import pickle
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inference.codecs.exchange import Runs, Target, TaskSettings
from inference.codecs.sessions import SessionsExchange
from inference.engine.onnx.opening import open_on_gpu
from inference.engine.onnx.runner import Runner
from inference.engine.onnx.runtime import open_session
from inference.engine.report import GpuForm
from inference.engine.spec import ModelSpec
from inference.errors import ServerError, Unavailable
from inference.schema.signature import Signature, StoredSignature, Tensors

MOST_RUNS = 5
SECONDS_FOR_REPEATS = 0.05


@dataclass(frozen=True)
class Evaluation:
    spec: ModelSpec
    root: Path  # the folder of the version's files
    signature: StoredSignature
    task_settings: TaskSettings
    job: Callable[[Target, Runs], object]
    gpu_form: GpuForm
    check_folder: Path


@dataclass(frozen=True)
class ExampleAnswer:
    outputs: Tensors
    seconds: float = 0
    error: str = ""


class DirectRuns:
    """Runs a model with no queue. The parent process enforces the time limit."""

    deadline = math.inf
    on_gpu = False

    def __init__(self, runner: Runner, root: Path) -> None:
        self._runner, self._root = runner, root

    def run(self, tensors: Tensors, names: Sequence[str]) -> list[Any]:
        return self._runner.run(tensors, names)

    def companion[Companion](self, name: str, load: Callable[[Path], Companion]) -> Companion:
        return load(self._root / name)


def evaluate(folder: str) -> Iterator[dict[str, object]]:
    """Reads an Evaluation from `folder`, and leaves its job's result there."""
    work: Evaluation = pickle.loads(Path(folder, "job").read_bytes())
    spec, signature = work.spec, Signature.from_json(work.signature)
    options = spec.options.with_session_options(enable_profiling=False, optimized_model_filepath="")
    if spec.gpu is None:
        session = open_session(spec.path, options, None, 1)
    else:
        session = open_on_gpu(spec, options, work.gpu_form, work.check_folder)
    runner = Runner(session, signature, work.gpu_form["input_ranges"])
    target = Target("", "", signature, work.task_settings)
    result = work.job(target, DirectRuns(runner, work.root))
    Path(folder, "result").write_bytes(pickle.dumps(result))
    yield {}


def answer_all(target: Target, runs: Runs, bodies: Sequence[str]) -> list[ExampleAnswer]:
    return [_answer(target.signature, runs, body.encode()) for body in bodies]


def _answer(signature: Signature, runs: Runs, body: bytes) -> ExampleAnswer:
    timings: list[float] = []
    try:
        exchange = SessionsExchange(signature, body)
        while len(timings) < MOST_RUNS and sum(timings) < SECONDS_FOR_REPEATS:
            started = time.perf_counter()
            outputs = exchange.run(runs)
            timings.append(time.perf_counter() - started)
        signature.check_outputs(exchange.output_names, outputs)
    except Unavailable:  # The GPU has failed, which says nothing of the example.
        raise
    except ServerError as error:
        return ExampleAnswer({}, error=error.message)
    named = dict(zip(exchange.output_names, outputs, strict=True))
    return ExampleAnswer(named, statistics.median_low(timings))
