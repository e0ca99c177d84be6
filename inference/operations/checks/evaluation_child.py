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

from inference.catalogue.output_labels import Labels, OutputLabels, StepLabels
from inference.catalogue.records import TritonSettings
from inference.codecs.exchange import Runs, Target, TaskSettings
from inference.codecs.json.writer import dumps
from inference.codecs.sessions import SessionsExchange
from inference.codecs.shapes import check_step_inputs
from inference.engine.onnx.opening import open_on_gpu
from inference.engine.onnx.runner import Runner
from inference.engine.onnx.runtime import open_session
from inference.engine.report import GpuForm
from inference.engine.spec import ModelSpec
from inference.errors import ServerError, Unavailable
from inference.schema.answers import TaskAnswer
from inference.schema.pipelines.definition import Definition
from inference.schema.pipelines.fitting import StepModel, make_plan
from inference.schema.pipelines.plan import Plan, Stop
from inference.schema.signature import Signature, StoredSignature, Tensors
from inference.schema.triton.view import TritonView
from inference.tasks.comparing import Result
from inference.tasks.stored_requests import StoredRequest

MOST_RUNS = 5
SECONDS_FOR_REPEATS = 0.05


type Run = Callable[[Tensors, Sequence[str]], list[Any]]


@dataclass(frozen=True)
class Runnable:
    """A model or a pipeline, as plain values that a child process can run."""

    spec: ModelSpec
    root: Path  # the folder of the version's files
    signature: StoredSignature
    triton_config: TritonSettings
    gpu_form: GpuForm
    check_folder: Path
    pipeline: Definition | None
    steps: Sequence[Runnable]

    def placed(self) -> ModelSpec:
        """Returns the spec of a model of it that needs a GPU, if any does."""
        specs = (step.placed() for step in self.steps)
        return next((spec for spec in specs if spec.gpu is not None), self.spec)

    def plan(self) -> Plan:
        """Raises BadRequest if a pipeline's steps do not fit together."""
        assert self.pipeline
        models = [step.as_step() for step in self.steps]
        return make_plan(self.pipeline, models, Signature.from_json(self.signature))

    def as_step(self) -> StepModel:
        signature, triton = Signature.from_json(self.signature), self.triton_config
        view = TritonView.of(signature, triton.get("config"))
        plan = self.plan() if self.pipeline else None
        return StepModel(signature, view, triton.get("max_batch_size"), plan)

    def labels(self) -> Labels:
        own = OutputLabels(self.root, self.triton_config)
        if not self.pipeline:
            return own
        return StepLabels(own, self.plan().sources, [step.labels() for step in self.steps])

    def open(self, sessions: dict[str, Any], threads: int = 1) -> Run:
        """Steps that call the same model share one of the `sessions`."""
        if self.pipeline:
            return self._open_steps(sessions, threads)
        spec = self.spec
        options = spec.options.with_session_options(
            enable_profiling=False, optimized_model_filepath=""
        )
        if spec.key not in sessions and spec.gpu is None:
            sessions[spec.key] = open_session(spec.path, options, None, threads)
        elif spec.key not in sessions:
            sessions[spec.key] = open_on_gpu(spec, options, self.gpu_form, self.check_folder)
        signature = Signature.from_json(self.signature)
        return Runner(sessions[spec.key], signature, self.gpu_form["input_ranges"]).run

    def _open_as_step(self, sessions: dict[str, Any], threads: int) -> Run:
        run, signature = self.open(sessions, threads), Signature.from_json(self.signature)

        def run_checked(tensors: Tensors, names: Sequence[str]) -> list[Any]:
            signature.check_outputs(names, outputs := run(tensors, names))
            return outputs

        return run_checked

    def _open_steps(self, sessions: dict[str, Any], threads: int) -> Run:
        plan, opened = self.plan(), [step._open_as_step(sessions, threads) for step in self.steps]

        def run_step(stop: Stop, tensors: Tensors) -> list[Any]:
            step = stop.step
            try:
                check_step_inputs(tensors, step.view.signature)
                return step.view.run(opened[step.index], tensors, stop.names)
            except ServerError as error:
                raise step.blamed_for(error) from None

        return lambda tensors, names: plan.schedule(tuple(names)).run_in_order(tensors, run_step)


@dataclass(frozen=True)
class Evaluation:
    model: str
    version: str
    runnable: Runnable
    task_settings: TaskSettings
    pixel_limit: int
    job: Callable[[Target, Runs], object]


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

    def __init__(self, run: Run, root: Path) -> None:
        self._run, self._root = run, root
        self._companions: dict[tuple[str, object], Any] = {}

    def run(self, tensors: Tensors, names: Sequence[str]) -> list[Any]:
        return self._run(tensors, names)

    def companion[Companion](self, name: str, load: Callable[[Path], Companion]) -> Companion:
        if (name, load) not in self._companions:
            self._companions[name, load] = load(self._root / name)
        loaded: Companion = self._companions[name, load]
        return loaded


def evaluate(folder: str) -> Iterator[dict[str, object]]:
    """Reads an Evaluation from `folder`, and leaves its job's result there."""
    work: Evaluation = pickle.loads(Path(folder, "job").read_bytes())
    runnable = work.runnable
    target = Target(
        work.model,
        work.version,
        Signature.from_json(runnable.signature),
        work.task_settings,
        labels=runnable.labels(),
        pixel_limit=work.pixel_limit,
    )
    result = work.job(target, DirectRuns(runnable.open({}), runnable.root))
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
