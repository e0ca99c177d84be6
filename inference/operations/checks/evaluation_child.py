"""Runs a job on a model in a child process, so that it disturbs no serving."""

import json
import math
import pickle
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from inference.catalogue.output_labels import OutputLabels
from inference.codecs.exchange import Runs, Target, TaskSettings
from inference.codecs.json.writer import dumps
from inference.codecs.sessions import SessionsExchange
from inference.engine.onnx.opening import open_on_gpu
from inference.engine.onnx.runner import Runner
from inference.engine.onnx.runtime import open_session
from inference.engine.report import GpuForm
from inference.engine.spec import ModelSpec
from inference.errors import ServerError, Unavailable
from inference.schema.answers import TaskAnswer
from inference.schema.signature import Signature, StoredSignature, Tensors
from inference.tasks.comparing import Result
from inference.tasks.stored_requests import StoredRequest

MOST_RUNS = 5
SECONDS_FOR_REPEATS = 0.05


@dataclass(frozen=True)
class Evaluation:
    model: str
    version: str
    spec: ModelSpec
    root: Path  # the folder of the version's files
    signature: StoredSignature
    task_settings: TaskSettings
    labels: OutputLabels
    pixel_limit: int
    job: Callable[[Target, Runs], object]
    gpu_form: GpuForm
    check_folder: Path


@dataclass(frozen=True)
class ExampleAnswer:
    outputs: Tensors = field(default_factory=dict)  # for tensors or rows
    of_task: TaskAnswer | None = None
    seconds: float = 0
    error: str = ""


class DirectRuns:
    """Runs a model with no queue. The parent process enforces the time limit."""

    deadline = math.inf
    on_gpu = False

    def __init__(self, runner: Runner, root: Path) -> None:
        self._runner, self._root = runner, root
        self._companions: dict[tuple[str, object], Any] = {}

    def run(self, tensors: Tensors, names: Sequence[str]) -> list[Any]:
        return self._runner.run(tensors, names)

    def companion[Companion](self, name: str, load: Callable[[Path], Companion]) -> Companion:
        if (name, load) not in self._companions:
            self._companions[name, load] = load(self._root / name)
        loaded: Companion = self._companions[name, load]
        return loaded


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
    target = Target(
        work.model,
        work.version,
        signature,
        work.task_settings,
        labels=work.labels,
        pixel_limit=work.pixel_limit,
    )
    result = work.job(target, DirectRuns(runner, work.root))
    Path(folder, "result").write_bytes(pickle.dumps(result))
    yield {}


def answer_all(
    target: Target, runs: Runs, requests: Sequence[StoredRequest]
) -> list[ExampleAnswer]:
    # A task loads its files at its first request, which is therefore not the one that is timed.
    for first in {each.task: each for each in reversed(requests) if each.task}.values():
        _answer(target, runs, first, most_runs=1)
    return [_answer(target, runs, each, MOST_RUNS) for each in requests]


def _answer(target: Target, runs: Runs, request: StoredRequest, most_runs: int) -> ExampleAnswer:
    timings: list[float] = []
    try:
        exchange = request.decode(target)
        while len(timings) < most_runs and sum(timings) < SECONDS_FOR_REPEATS:
            started = time.perf_counter()
            outputs = exchange.run(runs)
            timings.append(time.perf_counter() - started)
        seconds = statistics.median_low(timings)
        if isinstance(exchange, SessionsExchange):
            target.signature.check_outputs(exchange.output_names, outputs)
            named = dict(zip(exchange.output_names, outputs, strict=True))
            return ExampleAnswer(named, seconds=seconds)
        answer = Result.of(exchange, outputs).answer
    except Unavailable:  # The GPU has failed, which says nothing of the example.
        raise
    except ServerError as error:
        return ExampleAnswer(error=error.message)
    assert answer
    # A float32 that has been written as JSON is another float64, and so are the right answers.
    value, longer = json.loads(dumps([answer.value, answer.longer]))
    return ExampleAnswer(of_task=TaskAnswer(value, longer, answer.threshold), seconds=seconds)
