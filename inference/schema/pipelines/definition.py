"""A pipeline as its author writes it. What is checked here needs none of its models."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any, NotRequired, TypedDict, cast

from inference.errors import BadRequest
from inference.schema.element_types import BY_NAME
from inference.schema.option_kinds import (
    Body,
    Choice,
    Flag,
    Group,
    ListOf,
    Schema,
    Table,
    Text,
    Whole,
)
from inference.wording import quote, suggestion

FILE = "pipeline.json"
MOST_STEPS = 64
MOST_PORTS = 4096


class PortDefinition(TypedDict):
    """An input or output of a pipeline. With no `type`, its steps' ports give that."""

    name: str
    type: NotRequired[str]
    shape: NotRequired[list[int]]
    optional: NotRequired[bool]


class StepDefinition(TypedDict):
    model: str
    version: NotRequired[str]  # a label or an alias. Without it, the model's default is followed.
    # For each of the model's ports that is used, the name of its tensor in the pipeline.
    inputs: dict[str, str]
    outputs: dict[str, str]


class Definition(TypedDict):
    inputs: list[PortDefinition]
    outputs: list[PortDefinition]
    steps: list[StepDefinition]
    max_batch_size: NotRequired[int]  # Only a Triton ensemble has this, and so has Triton's rules.


@dataclass(frozen=True)
class Part(Group):
    NOUN = "key"


@dataclass(frozen=True)
class NamedPort(Part):
    """An object, or only its name."""

    def clean(self, value: Any, where: str) -> dict[str, Any]:
        port = super().clean({"name": value} if isinstance(value, str) else value, where)
        if "type" not in port and len(port) > 1:
            raise BadRequest(f"{where} needs `type`, as it has more than a name")
        return port

    def value_schema(self) -> Schema:
        return {"oneOf": [{"type": "string"}, super().value_schema()]}


_PORT = {
    "name": Text(),
    "type": Choice("By default, that of the steps' ports.", tuple(BY_NAME)),
    "shape": ListOf("-1 is any size.", Whole(lowest=-1), longest=32),
}
_STEP = Part(
    fields={
        "model": Text(),
        "version": Text("A label, or an alias to follow. By default, the model's default."),
        "inputs": Table("For each input of the model, the tensor that it is given."),
        "outputs": Table("For each output that is needed, the name of its tensor."),
    },
    required=("model", "inputs", "outputs"),
)
DEFINITION = Body(
    "A pipeline.",
    {
        "inputs": ListOf(
            item=NamedPort(fields={**_PORT, "optional": Flag()}, required=("name",)),
            longest=MOST_PORTS,
        ),
        "outputs": ListOf(item=NamedPort(fields=_PORT, required=("name",)), longest=MOST_PORTS),
        "steps": ListOf("In any order.", _STEP, MOST_STEPS),
    },
    required=("inputs", "outputs", "steps"),
    example={
        "inputs": ["x"],
        "outputs": ["y"],
        "steps": [
            {"model": "scale", "version": "1", "inputs": {"x": "x"}, "outputs": {"y": "scaled"}},
            {"model": "score", "inputs": {"x": "scaled"}, "outputs": {"y": "y"}},
        ],
    },
)


def clean_definition(value: object) -> Definition:
    """Returns it in its one normal form, or raises BadRequest."""
    definition = cast(Definition, DEFINITION.clean(value, "the pipeline"))
    in_order(definition)
    for index, step in enumerate(definition["steps"]):
        if step.get("version") == "latest":
            raise BadRequest(
                f"{step_title(definition, index)} cannot follow 'latest', as any upload would then "
                "change its answers unchecked; name a version or an alias"
            )
    return definition


def step_title(definition: Definition, index: int) -> str:
    return f"step {index + 1} ({quote(definition['steps'][index]['model'])})"


def in_order(definition: Definition) -> list[int]:
    """Returns the steps' places, each after those that feed it. Raises if the wiring is wrong."""
    for part in ("steps", "inputs", "outputs"):
        if not definition.get(part):
            raise BadRequest(f"a pipeline needs at least one of its `{part}`")
    sources = _sources(definition)
    for user, tensor in _uses(definition):
        if tensor not in sources:
            raise BadRequest(
                f"{user} needs the tensor {quote(tensor)}, which is no input and which no step "
                f"gives; {suggestion(tensor, sources)}"
            )
    feeders = {
        index: {sources[tensor] for tensor in step["inputs"].values()} - {None}
        for index, step in enumerate(definition["steps"])
    }
    try:
        order: list[Any] = list(TopologicalSorter(feeders).static_order())
    except CycleError as error:
        circle = " feeds ".join(step_title(definition, index) for index in error.args[1])
        raise BadRequest(f"the steps form a circle: {circle}") from None
    _check_all_used(definition, sources)
    return order


def _sources(definition: Definition) -> dict[str, int | None]:
    """Returns the step that gives each tensor, or None for an input."""
    for side, ports in (("input", definition["inputs"]), ("output", definition["outputs"])):
        name, count = Counter(port["name"] for port in ports).most_common(1)[0]
        if count > 1:
            raise BadRequest(f"the {side} {quote(name)} is listed twice")
    sources: dict[str, int | None] = dict.fromkeys(port["name"] for port in definition["inputs"])
    for index, step in enumerate(definition["steps"]):
        title = step_title(definition, index)
        if not (step["inputs"] and step["outputs"]):
            raise BadRequest(f"{title} needs at least one input and one output")
        for tensor in step["outputs"].values():
            if tensor in sources:
                other = sources[tensor]
                first = "the caller" if other is None else step_title(definition, other)
                raise BadRequest(f"the tensor {quote(tensor)} is given by {first} and by {title}")
            sources[tensor] = index
    if "" in sources:
        raise BadRequest("a tensor's name is empty")
    return sources


def _uses(definition: Definition) -> Iterator[tuple[str, str]]:
    for index, step in enumerate(definition["steps"]):
        title = step_title(definition, index)
        yield from ((title, tensor) for tensor in step["inputs"].values())
    yield from (("an output", port["name"]) for port in definition["outputs"])


def _check_all_used(definition: Definition, sources: dict[str, int | None]) -> None:
    """A tensor that nothing uses is most likely a slip, and Triton refuses it too."""
    taken = {tensor for step in definition["steps"] for tensor in step["inputs"].values()}
    outputs = {port["name"] for port in definition["outputs"]}
    for tensor, source in sources.items():
        if source is None and tensor not in taken:
            raise BadRequest(f"no step takes the input {quote(tensor)}")
        if source is not None and tensor not in taken and tensor not in outputs:
            raise BadRequest(
                f"{step_title(definition, source)} gives the tensor {quote(tensor)}, which no step "
                "takes and which is no output"
            )
