"""Times a model through the real engine."""

import statistics
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

from inference.catalogue.loading import limits
from inference.engine.engine import Engine
from inference.engine.load_check.checker import LoadChecker
from inference.engine.onnx.gpu_backend import local_loader
from inference.engine.run_slots import RunSlots
from inference.engine.spec import ModelSpec
from inference.engine.ticket import Ticket
from inference.schema.signature import Tensors
from inference.system.run_folder import RunFolder
from inference.system.worker_table import REQUESTS, WorkerTable


class Speed(NamedTuple):
    rate: float  # requests a second, with all the callers at once
    alone: float  # the median seconds, for a single caller


class Meter:
    def __init__(
        self,
        folder: Path,
        checker: LoadChecker,
        requests: Sequence[Tensors],
        callers: int,
        seconds: float,
        gpu: int | None,
    ) -> None:
        alone = replace(limits(), processes=1, run_memory=None, held_gpu=gpu)
        self._slots = RunSlots(alone, WorkerTable(RunFolder(folder), 1))
        self._engine = Engine(self._slots, checker, local_loader(self._slots))
        self._requests, self._callers, self._seconds = requests, callers, seconds
        self._patience = checker.seconds

    def measure(self, spec: ModelSpec, outputs: list[str]) -> tuple[Speed, list[Any]]:
        """Returns the speed, and the answers that came while all the callers were running."""
        self._engine.retain({spec.key})
        self._call(spec, outputs, self._seconds / 4)
        alone = statistics.median(self._call(spec, outputs, self._seconds / 4)[0])
        started = time.perf_counter()
        with ThreadPoolExecutor(self._callers) as pool:
            runs = list(
                pool.map(lambda _: self._call(spec, outputs, self._seconds), range(self._callers))
            )
        rate = sum(len(times) for times, _ in runs) / (time.perf_counter() - started)
        return Speed(rate, alone), runs[-1][1]

    def _call(
        self, spec: ModelSpec, outputs: list[str], seconds: float
    ) -> tuple[list[float], list[Any]]:
        times: list[float] = []
        answers: list[Any] = []
        ends = time.monotonic() + seconds
        for tensors in cycle(self._requests):
            started = time.monotonic()
            if started > ends and len(answers) == len(self._requests):
                break
            self._slots.count(REQUESTS, 1)
            answer = self._engine.infer(spec, tensors, outputs, Ticket(started + self._patience))[0]
            self._slots.count(REQUESTS, -1)
            times.append(time.monotonic() - started)
            if len(answers) < len(self._requests):
                answers.append(answer)
        return times, answers
