"""Runs a pipeline inline for a group of requests, so that they may share each step's run."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from inference.catalogue.served_version import ServedVersion
from inference.codecs.patterns import Unlike
from inference.engine.engine import Engine
from inference.engine.stacked import StackedResult
from inference.schema.element_types import Array
from inference.schema.pipelines.plan import Stop, Values
from inference.schema.signature import Tensors
from inference.serving.pipelines.calls import StepState

type Answers = list[list[Any]]  # each request's outputs


def takes_groups(pipeline: ServedVersion, steps: Sequence[StepState]) -> bool:
    """Says whether every step takes arrays, and is run with just the shapes that it is given."""
    for step in pipeline.plan.steps:
        state = steps[step.index]
        if not (state.takes_arrays and step.view.passes_through(step.outputs)):
            return False
        if state.nested and not takes_groups(state.served, state.nested):
            return False
    return True


class StackedPipeline:
    """One group's run. It counts nothing before `count`, as the group may yet be given up."""

    def __init__(self, engine: Engine, pipeline: ServedVersion, steps: Sequence[StepState]) -> None:
        self._engine, self._pipeline, self._steps = engine, pipeline, steps
        self._done: list[tuple[StepState, int, int, int, int]] = []

    def infer(self, stacked: Mapping[str, Array], names: Sequence[str]) -> StackedResult:
        count = len(next(iter(stacked.values())))
        requests = [{name: each[at, ...] for name, each in stacked.items()} for at in range(count)]
        return self._run(self._pipeline, self._steps, requests, names), 1

    def count(self) -> None:
        for state, computed, rows, batch, count in self._done:
            for counters in (state.counters, state.model.counters):
                counters.succeeded(0, 0, computed, 0, rows, batch, count)

    def _run(
        self,
        pipeline: ServedVersion,
        steps: Sequence[StepState],
        requests: Sequence[Tensors],
        names: Sequence[str],
    ) -> Answers:
        schedule = pipeline.plan.schedule(tuple(names))
        runs = [Values(schedule, tensors) for tensors in requests]
        for stop in schedule.stops:
            given = [values.take(stop.step.links) for values in runs]
            answers = self._run_step(steps[stop.step.index], stop, given)
            for values, outputs in zip(runs, answers, strict=True):
                values.store(stop, outputs)
        return [values.results() for values in runs]

    def _run_step(self, state: StepState, stop: Stop, given: Sequence[dict[str, Any]]) -> Answers:
        served, first, count = state.served, given[0], len(given)
        # Tensors of a known kind have passed this step's checks, and have been quick.
        kinds = set(map(state.kind_of, given))
        if len(kinds) > 1 or kinds.isdisjoint(state.inline.kinds):
            raise Unlike
        started = time.perf_counter_ns()
        if state.nested:
            answers, batch = self._run(served, state.nested, given, stop.names), 1
        else:
            stacked = {name: np.array([each[name] for each in given]) for name in first}
            answers, batch = self._engine.infer_stacked(served.spec, stacked, stop.names)
        computed = (time.perf_counter_ns() - started) * batch // count
        if served.signature.output_shapes:
            for outputs in answers:
                served.signature.check_outputs(stop.names, outputs)
        self._done.append((state, computed, state.rows_of(first), batch, count))
        return answers
