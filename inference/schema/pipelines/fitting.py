"""Checks a pipeline against the models of its steps, and makes its plan."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

from inference.errors import BadRequest
from inference.schema.element_types import BY_NAME
from inference.schema.pipelines.definition import Definition, PortDefinition, in_order, step_title
from inference.schema.pipelines.plan import Link, Plan, Step
from inference.schema.signature import Port, Signature
from inference.schema.triton.view import TritonView
from inference.wording import quote, suggestion

# A pipeline of pipelines could otherwise make one request into any number of runs.
MOST_NESTED_STEPS = 256
DEEPEST = 8


@dataclass(frozen=True)
class StepModel:
    """What a pipeline must know of the version that one of its steps calls."""

    signature: Signature
    view: TritonView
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
    views = [_view(definition, index, model) for index, model in enumerate(models)]
    takers: list[list[tuple[str, End]]] = []  # by step, with the tensor that each is given
    givers: dict[str, End] = {}
    for index, (step, model) in enumerate(zip(definition["steps"], models, strict=True)):
        title, seen = step_title(definition, index), views[index].signature
        takers.append(list(_ends(title, "input", step["inputs"], seen.inputs, model)))
        givers.update(_ends(title, "output", step["outputs"], seen.outputs, model))
        _check_step(title, step["inputs"], model, own_size)

    by_tensor: dict[str, list[End]] = {}
    for tensor, end in chain.from_iterable(takers):
        by_tensor.setdefault(tensor, []).append(end)
    inputs, outputs, results = {}, {}, []
    for stated in definition["inputs"]:
        name = stated["name"]
        port = _stated(stated) or (promised and promised.inputs.get(name))
        inputs[name] = port = port or _common_input(name, by_tensor[name])
        givers[name] = End(port, "the pipeline's input", own_size)
        needing = next((end for end in by_tensor[name] if end.port.required), None)
        if needing and not port.required and own_size is None:
            raise BadRequest(f"the input {quote(name)} is optional, but {needing.place} is not")
    for stated in definition["outputs"]:
        name = stated["name"]
        port = _stated(stated) or (promised and promised.outputs.get(name))
        outputs[name] = port = port or _own_port(name, givers[name].port)
        end = End(port, "the pipeline's output", own_size)
        results.append(_link(name, givers[name], end, own_size))

    steps = [
        Step(
            index,
            step_title(definition, index),
            [_link(tensor, givers[tensor], end, own_size) for tensor, end in takers[index]],
            definition["steps"][index]["outputs"],
            views[index],
        )
        for index in order
    ]
    return Plan(Signature(inputs, outputs), steps, results, *_measure(models))


def _view(definition: Definition, index: int, model: StepModel) -> TritonView:
    """A step sees its model through any config's shapes, and a ZipMap as a matrix of scores."""
    view = model.view
    if "max_batch_size" in definition:
        return view
    # Outside Triton's rules any number of rows will do, and a caller gets the classes' names.
    taken = {tensor for step in definition["steps"] for tensor in step["inputs"].values()}
    taken |= {port["name"] for port in definition["outputs"] if "type" in port}
    own = {
        name: port
        for name, tensor in definition["steps"][index]["outputs"].items()
        if (port := model.signature.outputs.get(name)) and port.key and tensor not in taken
    }
    return replace(
        view,
        signature=replace(view.signature, outputs=view.signature.outputs | own),
        max_batch_size=0,
        from_model={name: each for name, each in view.from_model.items() if name not in own},
    )


def _check_step(title: str, fed: Mapping[str, str], model: StepModel, own_size: int | None) -> None:
    for name, port in model.view.signature.inputs.items():
        if port.required and name not in fed:
            raise BadRequest(f"{title} is given nothing for its {port.label} ({port.describe()})")
    if 0 < model.view.max_batch_size < (own_size or 0):
        raise BadRequest(
            f"the ensemble's max_batch_size is {own_size}, but that of {title} is only "
            f"{model.view.max_batch_size}"
        )


def _ends(
    title: str, side: str, tensors: Mapping[str, str], ports: Mapping[str, Port], model: StepModel
) -> Iterator[tuple[str, End]]:
    for name, tensor in tensors.items():
        if name not in ports:
            raise BadRequest(f"{title} has no {side} {quote(name)}; {suggestion(name, ports)}")
        place = f"the {side} {quote(name)} of {title}"
        yield tensor, End(ports[name], place, model.max_batch_size)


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
