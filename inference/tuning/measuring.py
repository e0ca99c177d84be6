"""Times a model through the real engine, in turns with the one that it is compared with."""

import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from inference.codecs.exchange import Exchange, Target, TensorExchange
from inference.engine.engine import Engine
from inference.engine.run_slots import RunSlots
from inference.engine.spec import ModelSpec
from inference.engine.ticket import Ticket
from inference.errors import blaming
from inference.schema.signature import Tensors
from inference.system.worker_table import REQUESTS
from inference.tasks.comparing import Result
from inference.tuning.inputs import Input
from inference.tuning.traffic import BUSY, Yielding

ROUNDS, MOST_ROUNDS = 3, 9
AGREEMENT = 1.1  # Rounds are added until the three in the middle are within this factor.
FEWEST_ALONE = 3
# The two turns of a round may differ by this much in the load of traffic beside them.
SAME_LOAD = 0.05


class Speed(NamedTuple):
    rate: float  # requests a second, with all the callers at once
    speedup: float
    alone: float  # the median seconds, for a single caller


@dataclass(frozen=True, eq=False)
class Subject:
    """A model with its options. It is the `Runs` of each input, and is safe from any thread."""

    engine: Engine
    spec: ModelSpec
    target: Target
    root: Path  # the folder of the version's files
    patience: float

    @property
    def deadline(self) -> float:
        return time.monotonic() + self.patience

    @property
    def on_gpu(self) -> bool:
        return self.spec.gpu is not None

    def run(self, tensors: Tensors, names: Sequence[str]) -> list[Any]:
        return self.engine.infer(self.spec, tensors, names, Ticket(self.deadline))[0]

    def companion[Companion](self, name: str, load: Callable[[Path], Companion]) -> Companion:
        return self.engine.companion(self.spec, self.root / name, load, self.deadline)


class Meter:
    """Owns the threads that stand for callers. Only the thread that made it may call it."""

    def __init__(
        self, slots: RunSlots, inputs: Sequence[Input], callers: int, yielding: Yielding
    ) -> None:
        self._slots, self._inputs, self._callers = slots, inputs, callers
        self._yielding = yielding
        self._pool = ThreadPoolExecutor(callers)
        # The body's decoding is the same for every trial, and so is left out of the timings.
        self._decoded: dict[int, Exchange] = {}

    def answer(self, subject: Subject, number: int) -> tuple[Exchange, list[Any]]:
        """Runs an input as a caller's request would be. The callers' threads may call this too."""
        self._yielding.wait()
        at = number % len(self._inputs)
        self._slots.count(REQUESTS, 1)
        try:
            with blaming(self._inputs[at].name):
                exchange = self._exchange(subject, at)
                return exchange, exchange.run(subject)
        finally:
            self._slots.count(REQUESTS, -1)

    def result(self, subject: Subject, number: int) -> Result:
        answered = self.answer(subject, number)
        with blaming(self._inputs[number].name):
            return Result.of(*answered)

    def _exchange(self, subject: Subject, at: int) -> Exchange:
        if at in self._decoded:
            return self._decoded[at]
        exchange = self._inputs[at].decode(subject.target)
        if isinstance(exchange, TensorExchange):  # A task's exchange has state, and one target.
            self._decoded[at] = exchange
        return exchange

    def for_each[Found](self, call: Callable[[int], Found], count: int) -> list[Found]:
        """The callers share the numbers below `count`. The results are in no order."""
        numbers = iter(range(count))
        shares = self._pool.map(lambda _: list(map(call, numbers)), range(self._callers))
        return [result for share in shares for result in share]

    def speed(self, subject: Subject, now: Subject, seconds: float) -> Speed:
        """Both get the same requests in each round, and so a drift of the host affects both."""
        count = self._callers
        for _ in range(2):  # The first turn is too short to tell, unless the model is slow.
            rate = count / self._undisturbed(partial(self._turn, now, count))[0]
            if (count := max(self._callers, round(rate * seconds / ROUNDS))) == self._callers:
                break
        rounds: list[tuple[float, float]] = []
        while not _is_settled([speedup for _, speedup in rounds]):
            # They take turns at going first. The version as it is needs only one turn.
            order = dict.fromkeys([subject, now] if len(rounds) % 2 else [now, subject])
            turns = {each: self._undisturbed(partial(self._turn, each, count)) for each in order}
            (ours, our_load), (theirs, their_load) = turns[subject], turns[now]
            if abs(our_load - their_load) <= SAME_LOAD:
                rounds.append((count / ours, theirs / ours))
        rate, speedup = map(statistics.median, zip(*rounds, strict=True))
        return Speed(rate, speedup, self._undisturbed(partial(self._alone, subject, seconds))[0])

    def _turn(self, subject: Subject, count: int) -> float:
        def call(number: int) -> None:
            self.answer(subject, number)

        started = time.perf_counter()
        self.for_each(call, count)
        return time.perf_counter() - started

    def _alone(self, subject: Subject, seconds: float) -> float:
        times: list[float] = []
        while len(times) < 2 * FEWEST_ALONE or sum(times) < seconds / 4:
            started = time.perf_counter()
            self.answer(subject, len(times))
            times.append(time.perf_counter() - started)
        # A lone caller gets a session with every core only after its first requests.
        return statistics.median(times[len(times) // 2 :])

    def _undisturbed(self, timing: Callable[[], float]) -> tuple[float, float]:
        """Repeats it until traffic has left it alone. Returns it with the load that there was."""
        while True:
            self._yielding.wait()
            pauses, before = self._yielding.pauses, self._yielding.mark()
            seconds = timing()
            load = self._yielding.mark().load_since(before)
            if load <= BUSY and self._yielding.pauses == pauses:
                return seconds, load


def _is_settled(speedups: Sequence[float]) -> bool:
    """Other programs on the host disturb the turns too, and only the spread shows that."""
    if len(speedups) < ROUNDS:
        return False
    low, _, high = sorted(speedups)[(len(speedups) - 3) // 2 :][:3]
    return high <= AGREEMENT * low or len(speedups) == MOST_ROUNDS
