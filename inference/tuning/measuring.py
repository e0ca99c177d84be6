"""Times a model through the real engine, and compares its answers with the original's."""

import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from inference.engine.board import REQUESTS, Board
from inference.engine.core import Engine
from inference.engine.element_types import Array
from inference.engine.host import Host
from inference.engine.spec import ModelSpec
from inference.engine.trials import Trials
from inference.serving.loading import limits

Tensors = Mapping[str, Any]


class Speed(NamedTuple):
    rate: float  # requests a second, with all the callers at once
    alone: float  # the median seconds, for a single caller


class Error(NamedTuple):
    largest: float  # absolute difference in a float output
    cosine: float  # of the worst row; for labels, the share that agree


class Meter:
    def __init__(
        self,
        folder: Path,
        trials: Trials,
        requests: Sequence[Tensors],
        callers: int,
        seconds: float,
    ) -> None:
        self._engine = Engine(Host(replace(limits(), processes=1), Board(folder, 1)), trials)
        self._requests, self._callers, self._seconds = requests, callers, seconds
        self._patience = trials.seconds

    def measure(self, spec: ModelSpec, outputs: list[str]) -> tuple[Speed, list[Any]]:
        """The speed, and the answers that the requests got while all the callers were running."""
        self._engine.cache.retain({spec.key})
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
            self._engine.host.count(REQUESTS, 1)
            answer = self._engine.infer(spec, tensors, outputs, started + self._patience)[0]
            self._engine.host.count(REQUESTS, -1)
            times.append(time.monotonic() - started)
            if len(answers) < len(self._requests):
                answers.append(answer)
        return times, answers


def compare(expected: Any, got: Any) -> Error:
    errors = [_compare_arrays(*pair) for pair in zip(_arrays(expected), _arrays(got), strict=False)]
    return Error(max(each.largest for each in errors), min(each.cosine for each in errors))


def _arrays(value: Any) -> Iterator[Array]:
    if isinstance(value, list):
        for item in value:
            yield from _arrays(item)
    else:
        yield np.asarray([*value.values()] if isinstance(value, dict) else value)


def _compare_arrays(expected: Array, got: Array) -> Error:
    if expected.shape != got.shape:
        return Error(np.inf, 0)
    if expected.dtype.kind not in "fV" or not expected.size:
        return Error(0, float(np.mean(expected == got)) if expected.size else 1)
    rows = len(expected) if expected.ndim > 1 and expected[0].size > 1 else 1
    left, right = (each.astype(np.float64).reshape(rows, -1) for each in (expected, got))
    alike = (left == right) | (np.isnan(left) & np.isnan(right))
    with np.errstate(all="ignore"):
        largest = np.nan_to_num(np.abs(left - right)[~alike], nan=np.inf).max(initial=0)
        left, right = (np.where(alike & ~np.isfinite(each), 0, each) for each in (left, right))
        # A single number has no direction, so its ratio to the original stands in.
        closeness = (left * right).sum(1) / np.maximum((left**2).sum(1), (right**2).sum(1))
        cosines = (left * right).sum(1) / np.sqrt((left**2).sum(1) * (right**2).sum(1))
    worst = np.where(alike.all(1), 1, np.nan_to_num(cosines if left.shape[1] > 1 else closeness))
    return Error(float(largest), float(worst.min()))
