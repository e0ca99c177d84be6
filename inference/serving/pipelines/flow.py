"""Runs at once those steps of a pipeline that do not wait for each other."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from inference.errors import TimedOut
from inference.schema.pipelines.plan import Schedule, Step, Stop, Values
from inference.schema.signature import Tensors

type Ready = tuple[Stop, Tensors]


class Steps(Protocol):
    """Runs single steps for a Flow. Several threads may call it at once."""

    def run(self, stop: Stop, tensors: Tensors) -> list[Any]: ...

    def is_quick(self, step: Step, tensors: Tensors) -> bool:
        """Says whether it would be over before another thread could have begun it."""

    def start_beside(self, job: Callable[[], None]) -> bool:
        """Gives the job to another thread, or returns False if none is free. It never waits."""

    def give_up(self) -> None:
        """Drops the steps that are still queued, as the request has failed."""


class Flow:
    """One run of a pipeline. The thread that has made it calls `run`, once.

    That thread runs steps itself, and others only help it. A step that finds no helper waits for
    one of this run's own threads, and so no run ever waits for a thread that another run holds.
    """

    def __init__(self, schedule: Schedule, tensors: Tensors, steps: Steps) -> None:
        self._steps = steps
        self._changed = threading.Condition(threading.Lock())
        self._values = Values(schedule, tensors)
        self._waits = dict(schedule.waits)
        self._ready = [self._with_inputs(stop) for stop in schedule.stops if not self._waits[stop]]
        self._running = 0
        self._error: Exception | None = None

    def run(self, deadline: float) -> list[Any]:
        """After a failure it waits for the steps under way, so that they stay within its limits."""
        while True:
            with self._changed:
                while not (ready := self._next()) and self._running:
                    if not self._changed.wait(deadline - time.monotonic()):
                        self._fail(TimedOut("the request's deadline passed during a step"))
                        break
            if not ready:
                break
            self._work(ready)
        if self._error:
            raise self._error
        return self._values.results()

    def _work(self, ready: Ready | None) -> None:
        """Runs this step, and then any that are ready."""
        while ready:
            stop, tensors = ready
            try:
                outputs = self._steps.run(stop, tensors)
                with self._changed:
                    self._pass_on(stop, outputs)
            except Exception as error:
                with self._changed:
                    self._fail(error)
            with self._changed:
                self._running -= 1
                ready = self._next()
                if self._ready or not self._running:
                    self._changed.notify()

    def _pass_on(self, stop: Stop, outputs: list[Any]) -> None:
        self._values.store(stop, outputs)
        for follower in stop.followers:
            self._waits[follower] -= 1
            if not self._waits[follower]:
                self._ready.append(self._with_inputs(follower))

    def _with_inputs(self, stop: Stop) -> Ready:
        return stop, self._values.take(stop.step.links)

    def _next(self) -> Ready | None:
        """Returns a step for this thread. If that will take long, helpers get the others."""
        ready, steps = self._ready, self._steps
        if self._error or not ready:
            return None
        self._running += 1
        if len(ready) > 1:
            for at, (stop, tensors) in enumerate(ready):
                if steps.is_quick(stop.step, tensors):
                    return ready.pop(at)
            while len(ready) > 1 and steps.start_beside(partial(self._work, ready[-1])):
                ready.pop()
                self._running += 1
        return ready.pop(0)

    def _fail(self, error: Exception) -> None:
        self._error = self._error or error
        self._steps.give_up()
