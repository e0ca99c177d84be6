"""A pipeline's steps, as calls to their models under one request's deadline and memory."""

import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from inference.catalogue.served_version import ServedVersion
from inference.codecs.shapes import check_step_inputs
from inference.engine.backend import RunResult
from inference.engine.engine import Engine
from inference.engine.spec import ModelSpec
from inference.engine.ticket import Ticket
from inference.errors import Blank, ServerError, blaming
from inference.monitoring.tracing.spans import Span
from inference.monitoring.worker_status import WorkerStatus
from inference.schema.pipelines.plan import Step, Stop
from inference.schema.signature import Tensors
from inference.serving.admission import Admission
from inference.serving.inline import InlineLimit
from inference.serving.pipelines.flow import Flow
from inference.serving.pipelines.memory import LiveTensors, StepMemory
from inference.serving.runs import Infer, TimedRuns, traced
from inference.serving.version_state import VersionState, VersionStates
from inference.system.counters import Counters
from inference.system.memory import Holding, NoRoom
from inference.system.threads import Threads

MOST_HELPERS = 128


class StepState:
    """What a worker learns and counts about one step of one pipeline."""

    __slots__ = ("counters", "inline", "model", "nested", "served", "takes_arrays")

    def __init__(self, pipelines: Pipelines, pipeline: ServedVersion, index: int) -> None:
        self.served = served = pipeline.steps[index]
        self.model = pipelines.states[served]
        self.nested = pipelines.steps_of(served, self.model) if served.is_pipeline else None
        self.counters = pipelines.counters.row_of(pipeline.step_counter_ids[index])
        # The shape of a tensor of strings, or the length of a sequence, does not bound its cost.
        self.takes_arrays = all(
            port.container == "tensor" and port.element.kind != "string"
            for port in served.signature.inputs.values()
        )
        self.inline = InlineLimit(size_tells_cost=True)

    def kind_of(self, tensors: Tensors) -> Hashable:
        if self.takes_arrays:
            return (*tensors, *[each.shape for each in tensors.values()])  # type: ignore[union-attr]
        return None

    def rows_of(self, tensors: Tensors) -> int:
        first: Any = tensors.get(self.served.target.batch_input or "")
        return int(first.shape[0]) if first is not None and first.shape else 1


class Pipelines:
    """Owns the threads that run a worker's independent steps. It is safe from any thread."""

    def __init__(
        self,
        engine: Engine,
        admission: Admission,
        counters: Counters,
        status: WorkerStatus,
        states: VersionStates,
    ) -> None:
        self.engine, self.admission, self.counters = engine, admission, counters
        self.status, self.states = status, states
        self.helpers = Threads(MOST_HELPERS, "step")

    def steps_of(self, pipeline: ServedVersion, state: VersionState) -> Sequence[StepState]:
        if not state.steps:
            pipeline.obtain_companions()
            state.steps = [StepState(self, pipeline, at) for at in range(len(pipeline.steps))]
        steps: Sequence[StepState] = state.steps
        return steps

    def admit(self, pipeline: ServedVersion, caller: str) -> None:
        """Refuses the request now if any of its models is overloaded.

        No step is refused later, as the work of the earlier ones would be lost, and a request's own
        steps could shut each other out. The pipeline's own limit bounds what that lets in.
        """
        for model in pipeline.models:
            state = self.states[model]
            if state.in_flight:
                with blaming(f"the model {model.model}/{model.label} of one of its steps"):
                    self.admission.check(state, caller)

    def infer_for(
        self,
        pipeline: ServedVersion,
        state: VersionState,
        request_id: str,
        span: Span | None,
        holding: Holding | None,
    ) -> Infer:
        """Returns what runs the pipeline for one request. An inline one has no holding."""
        steps = self.steps_of(pipeline, state)
        if holding:
            return partial(self._infer_holding, holding, pipeline, steps, request_id, span)
        return partial(self.infer, None, pipeline, steps, request_id, span)

    def _infer_holding(self, holding: Holding, *arguments: Any) -> RunResult:
        memory = StepMemory(holding)
        try:
            return self.infer(memory, *arguments)
        finally:
            memory.close()

    def infer(
        self,
        memory: StepMemory | None,
        pipeline: ServedVersion,
        steps: Sequence[StepState],
        request_id: str,
        span: Span | None,
        spec: ModelSpec,
        tensors: Tensors,
        names: Sequence[str],
        ticket: Ticket,
    ) -> RunResult:
        started, schedule = time.perf_counter_ns(), pipeline.plan.schedule(tuple(names))
        live = LiveTensors(memory, schedule) if memory else None
        run = PipelineRun(self, steps, request_id, span, live, ticket)
        if live is None or schedule.is_chain:
            outputs = schedule.run_in_order(tensors, run.run)
        else:
            run.allow_giving_up()
            outputs = Flow(schedule, tensors, run).run(ticket.deadline)
        if live:
            live.hand_over()
        # Steps that have run side by side can add up to more than the time that has passed.
        return outputs, min(run.compute_ns, time.perf_counter_ns() - started), 1


class PipelineRun:
    """Calls the steps of one run of one pipeline. Several threads may call it at once."""

    __slots__ = (
        "_has_failed",
        "_live",
        "_pipelines",
        "_request_id",
        "_span",
        "_steps",
        "_ticket",
        "compute_ns",
    )

    def __init__(
        self,
        pipelines: Pipelines,
        steps: Sequence[StepState],
        request_id: str,
        span: Span | None,
        live: LiveTensors | None,
        ticket: Ticket,
    ) -> None:
        """An inline run counts no memory, and so has no `live`."""
        self._pipelines, self._steps, self._request_id = pipelines, steps, request_id
        self._live, self._ticket, self._has_failed = live, ticket, False
        self._span, self.compute_ns = span, 0

    def allow_giving_up(self) -> None:
        has_left = self._ticket.is_gone
        self._ticket = replace(self._ticket, is_gone=lambda: self._has_failed or has_left())

    def give_up(self) -> None:
        self._has_failed = True

    def is_quick(self, step: Step, tensors: Tensors) -> bool:
        state = self._steps[step.index]
        return state.kind_of(tensors) in state.inline.kinds and self._may_skip_queue(state)

    def _may_skip_queue(self, state: StepState) -> bool:
        return may_run_inline(self._pipelines.engine, state.served)

    def start_beside(self, job: Callable[[], None]) -> bool:
        pipelines = self._pipelines
        try:
            return pipelines.helpers.submit(
                partial(pipelines.admission.beside, job), self._ticket.caller
            )
        except RuntimeError:  # The system has no more threads to give.
            return False

    def run(self, stop: Stop, tensors: Tensors) -> list[Any]:
        if self._span is None:
            return self._run(stop, tensors, None)
        index = stop.step.index
        with self._span.step(index + 1, self._steps[index].served) as span:
            return self._run(stop, tensors, span)

    def _run(self, stop: Stop, tensors: Tensors, span: Span | None) -> list[Any]:
        step, names, started = stop.step, stop.names, time.perf_counter_ns()
        state = self._steps[step.index]
        kind = state.kind_of(tensors)
        try:
            is_known = kind in state.inline.kinds
            if not is_known:
                check_step_inputs(tensors, step.view.signature)
            if self._live is None or (is_known and self._may_skip_queue(state)):
                runs = self._runs_of(state, span, is_queued=False)
                outputs = step.view.run(runs.run, tensors, names)
            else:
                runs = self._runs_of(state, span, is_queued=True)
                outputs = step.view.run(partial(self._run_queued, state, runs), tensors, names)
        except ServerError as error:
            raise self._count_failure(step, error, time.perf_counter_ns() - started) from None
        computed, queued = runs.compute_ns, runs.queue_ns
        rows = state.rows_of(tensors)
        state.counters.succeeded(0, queued, computed, 0, rows, runs.batch)
        state.model.counters.succeeded(0, queued, computed, 0, rows, runs.batch)
        state.inline.observe(0, kind, computed)
        self.compute_ns += computed
        if self._live:
            self._live.note(stop, outputs)
        return outputs

    def _runs_of(self, state: StepState, span: Span | None, is_queued: bool) -> TimedRuns:
        pipelines, served, ticket = self._pipelines, state.served, self._ticket
        infer: Infer = pipelines.engine.infer if is_queued else pipelines.engine.infer_inline
        if state.nested:
            memory = self._live.memory if self._live else None
            infer = partial(pipelines.infer, memory, served, state.nested, self._request_id, span)
        elif span:
            infer = traced(infer, span, is_queued)
        if served.options.request_timeout:
            deadline = min(ticket.deadline, time.monotonic() + state.model.timeout)
            ticket = replace(ticket, deadline=deadline)
        return TimedRuns(pipelines.engine, infer, served, ticket)

    def _run_queued(
        self, state: StepState, runs: TimedRuns, tensors: Tensors, names: Sequence[str]
    ) -> list[Any]:
        admission, caller = self._pipelines.admission, self._ticket.caller
        admission.count_step(state.model, caller, 1)
        try:
            outputs = runs.run(tensors, names)
        finally:
            admission.count_step(state.model, caller, -1)
        state.model.observe_queued(runs.compute_ns if runs.batch else 0)
        return outputs

    def _count_failure(self, step: Step, error: ServerError, nanoseconds: int) -> ServerError:
        """Returns the error as the pipeline's caller is told it."""
        state = self._steps[step.index]
        if not (self._has_failed or isinstance(error, NoRoom)):
            state.counters.failed(error.status, nanoseconds)
            state.model.counters.failed(error.status, nanoseconds)
            self._pipelines.status.note(
                state.served.counter_id, error.status, error.without_values, self._request_id
            )
        if isinstance(error, Blank) and (table := state.served.target.table):
            error = table.naming(error)
        return step.blamed_for(error)


def may_run_inline(engine: Engine, served: ServedVersion) -> bool:
    for model in served.models:  # noqa: SIM110 (a generator would add a microsecond to each step)
        if not engine.may_run_inline(model.spec):
            return False
    return True


def infer_for_shadow(engine: Engine, shadow: ServedVersion) -> Infer:
    """A shadow's steps run one at a time, only with time to spare, and are counted nowhere."""

    def infer(spec: ModelSpec, tensors: Tensors, names: Sequence[str], ticket: Ticket) -> RunResult:
        def run(stop: Stop, inputs: Tensors) -> list[Any]:
            served, view = shadow.steps[stop.step.index], stop.step.view
            check_step_inputs(inputs, view.signature)
            runs = TimedRuns(engine, infer_for_shadow(engine, served), served, ticket)
            return view.run(runs.run, inputs, stop.names)

        started = time.perf_counter_ns()
        outputs = shadow.plan.schedule(tuple(names)).run_in_order(tensors, run)
        return outputs, time.perf_counter_ns() - started, 1

    return infer if shadow.is_pipeline else engine.infer_if_idle
