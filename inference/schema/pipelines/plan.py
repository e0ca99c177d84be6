"""A pipeline whose steps are known to fit together, and the values of one run of it."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from inference.errors import BadRequest, Blank, ServerError
from inference.schema.packed_strings import unpacked
from inference.schema.signature import Signature, Tensors
from inference.schema.triton.view import Reshape, TritonView
from inference.wording import quote

MOST_SCHEDULES = 32


class Link(NamedTuple):
    """Carries a tensor to a step's input, or to an output of the pipeline."""

    port: str
    tensor: str
    axes: int = 0  # 1 adds a batch axis of one row, and -1 takes it away.


@dataclass(frozen=True, slots=True, eq=False)
class Step:
    index: int  # its place in the definition
    title: str
    links: Sequence[Link]
    outputs: Mapping[str, str]  # the tensor of each of the model's outputs
    view: TritonView  # The model is run through this.

    @property
    def keeps_rows(self) -> bool:
        """Says whether the first axis of all that goes in and out is the model's own."""
        changes = (*self.view.to_model.values(), *self.view.from_model.values())
        reshapes = (each for each in changes if isinstance(each, Reshape))
        return not any(link.axes for link in self.links) and all(
            each.source[:1] == each.result[:1] == (-1,) for each in reshapes
        )

    def blamed_for(self, error: ServerError) -> ServerError:
        """Returns a new error, as all the requests that wait for one load are given the same."""
        # A blank's columns are the step's, and must not be taken for the pipeline's own.
        told = BadRequest(str(error)) if isinstance(error, Blank) else copy(error)
        told.about(self.title)
        return told


@dataclass(frozen=True, slots=True, eq=False)
class Stop:
    """A step on the way to some outputs, with only what those need of it."""

    step: Step
    names: Sequence[str]  # the model's outputs
    tensors: Sequence[str]  # what each of them becomes
    followers: list[Stop]


@dataclass(frozen=True, slots=True)
class Schedule:
    stops: Sequence[Stop]  # each after those that feed it
    results: Sequence[Link]
    waits: Mapping[Stop, int]  # for how many others
    uses: Mapping[str, int]  # of each tensor
    is_chain: bool  # No two steps could run at once.

    def run_in_order(
        self, tensors: Tensors, run: Callable[[Stop, Tensors], list[Any]]
    ) -> list[Any]:
        """Runs one step at a time, on this thread."""
        values = Values(self, tensors)
        for stop in self.stops:
            values.store(stop, run(stop, values.take(stop.step.links)))
        return values.results()


class Plan:
    """It never changes, and any thread may use it."""

    def __init__(
        self,
        signature: Signature,
        steps: Sequence[Step],
        results: Sequence[Link],
        size: int,
        depth: int,
    ) -> None:
        """`size` counts the steps with those of nested pipelines, and `depth` is 1 with none."""
        self.signature, self.steps, self.size, self.depth = signature, steps, size, depth
        self._results = {link.port: link for link in results}
        self.sources = {
            tensor: (step.index, name) for step in steps for name, tensor in step.outputs.items()
        }
        self.keeps_rows = all(step.keeps_rows for step in steps) and not any(
            link.axes for link in results
        )
        self.schedule = lru_cache(MOST_SCHEDULES)(self._schedule)

    def _schedule(self, names: tuple[str, ...]) -> Schedule:
        """Leaves out the steps that these outputs do not need."""
        results = [self._results[name] for name in names]
        uses = Counter(link.tensor for link in results)
        stops: list[Stop] = []
        for step in reversed(self.steps):
            if wanted := {name: each for name, each in step.outputs.items() if each in uses}:
                given = set(wanted.values())
                fed = [
                    stop for stop in stops if any(link.tensor in given for link in stop.step.links)
                ]
                stops.insert(0, Stop(step, list(wanted), list(wanted.values()), fed))
                uses.update(link.tensor for link in step.links)
        waits = Counter(follower for stop in stops for follower in stop.followers)
        is_chain = all(stops[at] in stops[at - 1].followers for at in range(1, len(stops)))
        return Schedule(stops, results, {stop: waits[stop] for stop in stops}, dict(uses), is_chain)


class Values:
    """The tensors of one run. Each is let go after its last use. It has no lock of its own."""

    __slots__ = ("_schedule", "_tensors", "_uses")

    def __init__(self, schedule: Schedule, inputs: Tensors) -> None:
        self._schedule, self._uses = schedule, dict(schedule.uses)
        self._tensors: dict[str, Any] = dict(inputs)

    def take(self, links: Sequence[Link]) -> dict[str, Any]:
        """An optional tensor that has no value is left out."""
        tensors, uses, taken = self._tensors, self._uses, {}
        for port, tensor, axes in links:
            uses[tensor] = left = uses[tensor] - 1
            value = tensors.get(tensor) if left else tensors.pop(tensor, None)
            if value is not None:
                taken[port] = _with_axes(value, axes, tensor) if axes else value
        return taken

    def store(self, stop: Stop, outputs: Sequence[Any]) -> None:
        self._tensors.update(zip(stop.tensors, outputs, strict=True))

    def results(self) -> list[Any]:
        links = self._schedule.results
        taken = self.take(links)
        return [unpacked(taken.get(link.port)) for link in links]


def _with_axes(value: Any, axes: int, tensor: str) -> Any:
    if axes > 0:
        return value.reshape((1, *value.shape))
    if value.shape[:1] != (1,):
        raise BadRequest(
            f"the tensor {quote(tensor)} goes where there is no batch axis, and so must have one "
            f"row; got the shape {list(value.shape)}"
        )
    return value.reshape(value.shape[1:])
