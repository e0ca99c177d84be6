"""Checks a pipeline against the models of its steps, and makes its plan."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from inference.errors import BadRequest
from inference.schema.element_types import BY_NAME
from inference.schema.pipelines.definition import Definition, PortDefinition, in_order, step_title
from inference.schema.pipelines.plan import Link, Plan, Step
from inference.schema.signature import Port, Signature
from inference.wording import quote, suggestion

# A pipeline of pipelines could otherwise make one request into any number of runs.
MOST_NESTED_STEPS = 256
DEEPEST = 8


@dataclass(frozen=True)
class StepModel:
    """What a pipeline must know of the version that one of its steps calls."""

    signature: Signature  # as its callers see it
    max_batch_size: int | None = None  # if a Triton config states it
    plan: Plan | None = None  # if it is a pipeline too


class End(NamedTuple):
    """One of the ports that a tensor comes from or goes to."""

    port: Port
    place: str
    max_batch_size: int | None

    @property
    def is_batched(self) -> bool:
        return self.max_batch_size != 0 and self.port.has_batch_axis

    def __str__(self) -> str:
        return f"{self.port.describe()} as {self.place}"


def make_plan(
    definition: Definition, models: Sequence[StepModel], promised: Signature | None = None
) -> Plan:
    """Raises BadRequest if the steps do not fit each other, or the pipeline's own ports.

    `models` has one for each step. A port with no stated type is held to what has been `promised`
    to callers, and for a new pipeline it is worked out from the steps.
    """
    order, own_size = in_order(definition), definition.get("max_batch_size")
    takers: dict[str, list[End]] = {}
    givers: dict[str, End] = {}
    for index, (step, model) in enumerate(zip(definition["steps"], models, strict=True)):
        title, signature = step_title(definition, index), model.signature
        _check_step(title, step["inputs"], model, own_size)
        for name, tensor in step["inputs"].items():
            takers.setdefault(tensor, []).append(
                _end(title, "input", name, signature.inputs, model)
            )
        for name, tensor in step["outputs"].items():
            givers[tensor] = _end(title, "output", name, signature.outputs, model)

    inputs, outputs, results = {}, {}, []
    for stated in definition["inputs"]:
        name = stated["name"]
        port = _stated(stated) or (promised and promised.inputs.get(name))
        inputs[name] = port = port or _common_input(name, takers[name])
        givers[name] = End(port, "the pipeline's input", own_size)
        needing = next((end for end in takers[name] if end.port.required), None)
        if needing and not port.required and own_size is None:
            raise BadRequest(f"the input {quote(name)} is optional, but {needing.place} is not")
    for stated in definition["outputs"]:
        name = stated["name"]
        port = _stated(stated) or (promised and promised.outputs.get(name))
        outputs[name] = port = port or _own_port(name, givers[name].port)
        end = End(port, "the pipeline's output", own_size)
        results.append(_link(name, givers[name], end, own_size))

    def planned(index: int) -> Step:
        step, title, model = (
            definition["steps"][index],
            step_title(definition, index),
            models[index],
        )
        links = [
            _link(
                tensor,
                givers[tensor],
                _end(title, "input", name, model.signature.inputs, model),
                own_size,
            )
            for name, tensor in step["inputs"].items()
        ]
        return Step(index, title, links, step["outputs"])

    return Plan(Signature(inputs, outputs), list(map(planned, order)), results, *_measure(models))


def _check_step(title: str, fed: Mapping[str, str], model: StepModel, own_size: int | None) -> None:
    ports = model.signature.inputs
    if fed.keys() <= ports.keys():  # A misspelt name is the better thing to be told about.
        for name, port in ports.items():
            if port.required and name not in fed:
                raise BadRequest(
                    f"{title} is given nothing for its {port.label} ({port.describe()})"
                )
    if 0 < (model.max_batch_size or 0) < (own_size or 0):
        raise BadRequest(
            f"the ensemble's max_batch_size is {own_size}, but {title} takes only "
            f"{model.max_batch_size} rows"
        )


def _end(title: str, side: str, name: str, ports: Mapping[str, Port], model: StepModel) -> End:
    if name not in ports:
        raise BadRequest(f"{title} has no {side} {quote(name)}; {suggestion(name, ports)}")
    return End(ports[name], f"the {side} {quote(name)} of {title}", model.max_batch_size)


def _stated(port: PortDefinition) -> Port | None:
    if "type" not in port:
        return None
    shape = _shape(port.get("shape"))
    return Port(port["name"], BY_NAME[port["type"]], shape, optional=port.get("optional", False))


def _shape(sizes: Iterable[int] | None) -> tuple[int | None, ...] | None:
    return None if sizes is None else tuple(None if size < 0 else size for size in sizes)


def _own_port(name: str, port: Port) -> Port:
    """Two models may use one name for unrelated axes, so each step checks its own at each run."""
    return replace(port, name=name, shape=_shape(port.sizes))


def _common_input(name: str, takers: Sequence[End]) -> Port:
    """Returns the port whose values suit all that take them."""
    for at, end in enumerate(takers):
        if other := next((each for each in takers[:at] if not _fits(each.port, end.port)), None):
            raise BadRequest(f"the input {quote(name)} is needed as {other}, and as {end}")
    ports = [end.port for end in takers]
    shapes = [port.sizes for port in ports if port.sizes is not None]
    is_required = any(port.required for port in ports)
    has_default = all(port.has_default for port in ports)
    return replace(
        ports[0],
        name=name,
        shape=_shape(map(max, zip(*shapes, strict=True))) if shapes else None,
        optional=not (is_required or has_default),
        has_default=has_default,
    )


def _link(tensor: str, giver: End, taker: End, own_size: int | None) -> Link:
    given, wanted = giver.port, taker.port
    if _fits(given, wanted):
        return Link(wanted.name, tensor)
    # Between a model that takes batches and one that does not, Triton passes a batch of one.
    if own_size is not None and given.shape is not None and giver.is_batched != taker.is_batched:
        axes, shape = (1, (1, *given.shape)) if taker.is_batched else (-1, given.shape[1:])
        if _fits(replace(given, shape=shape), wanted):
            return Link(wanted.name, tensor, axes)
    raise BadRequest(f"the tensor {quote(tensor)} is {giver}, but must be {taker}")


def _fits(one: Port, other: Port) -> bool:
    """A size that either leaves open is checked at each run."""
    if (one.element, one.container, one.key) != (other.element, other.container, other.key):
        return False
    if one.sizes is None or other.sizes is None:
        return True
    return len(one.sizes) == len(other.sizes) and all(
        other.sizes[axis] in (size, -1) for axis, size in one.fixed_axes
    )


def _measure(models: Sequence[StepModel]) -> tuple[int, int]:
    nested = [model.plan for model in models if model.plan]
    size = len(models) + sum(plan.size for plan in nested)
    depth = 1 + max((plan.depth for plan in nested), default=0)
    if size > MOST_NESTED_STEPS:
        raise BadRequest(
            f"it has {size} steps with the nested ones; the most is {MOST_NESTED_STEPS}"
        )
    if depth > DEEPEST:
        raise BadRequest(f"pipelines may lie at most {DEEPEST} deep in each other")
    return size, depth
