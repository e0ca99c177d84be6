"""What a model takes and gives."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Literal, NotRequired, Self, TypedDict

from inference.errors import BadRequest
from inference.schema.categories import Categories, InputCategories
from inference.schema.element_types import BY_NAME, Array, ElementType
from inference.schema.options import OwnOptions
from inference.schema.packed_strings import PackedStrings
from inference.wording import quote, suggestion

# A fixed size, the name of a dynamic axis, or None for a dynamic axis with no name.
type Axis = int | str | None
type Container = Literal["tensor", "sequence", "map", "sequence of maps"]
# What one input holds: a tensor, a map, or a sequence of either.
type Tensor = Array | PackedStrings
type Value = Tensor | dict[int | str, float] | list[Array] | list[dict[int | str, float]]
type Tensors = Mapping[str, Value]  # one run's inputs, by name
# Exporters write these for "unknown". They do not promise that two axes are equal.
PLACEHOLDER_AXES = {"", "?", "*", "-1", "None", "none", "unk", "unknown", "dynamic"}


@dataclass(frozen=True)
class Port:
    """One input or output."""

    name: str
    element: ElementType
    shape: tuple[Axis, ...] | None  # None where even the rank is unknown
    container: Container = "tensor"
    key: ElementType | None = None  # of a map
    optional: bool = False
    has_default: bool = False  # an initializer that a request may override

    @cached_property
    def required(self) -> bool:
        return not (self.optional or self.has_default)

    @cached_property
    def sizes(self) -> tuple[int, ...] | None:
        """Returns the shape with -1 for each dynamic axis."""
        if self.shape is None:
            return None
        return tuple(axis if isinstance(axis, int) else -1 for axis in self.shape)

    @cached_property
    def fixed_axes(self) -> tuple[tuple[int, int], ...]:
        return tuple((axis, size) for axis, size in enumerate(self.sizes or ()) if size >= 0)

    @cached_property
    def label(self) -> str:
        return f"input {quote(self.name)}"

    @property
    def has_batch_axis(self) -> bool:
        return self.container == "tensor" and bool(self.sizes and self.sizes[0] == -1)

    @property
    def is_floats(self) -> bool:
        return self.container == "tensor" and self.element.kind == "float"

    @cached_property
    def fits_v2(self) -> bool:
        """Says whether the Open Inference Protocol can express it."""
        return self.container == "tensor" and self.element.v2_name is not None

    def describe(self) -> str:
        """Returns, for example, `float32[-1,4]` or `sequence<map<int64,float32>>`."""
        if self.key:
            inner = f"map<{self.key.name},{self.element.name}>"
        else:
            sizes = "..." if self.sizes is None else ",".join(map(str, self.sizes))
            inner = f"{self.element.name}[{sizes}]"
        return f"sequence<{inner}>" if self.container.startswith("sequence") else inner

    def with_fixed_axes(self, sizes: Sequence[int], where: str) -> Self:
        """Returns this port with some dynamic axes fixed.

        A size of -1 leaves an axis as declared.
        """
        shape = (None,) * len(sizes) if self.shape is None else self.shape
        fits = (
            self.container == "tensor"
            and len(sizes) == len(shape)
            and all(sizes[axis] in (size, -1) for axis, size in self.fixed_axes)
        )
        if not fits:
            raise BadRequest(f"{where}: {list(sizes)} does not fit the declared {self.describe()}")
        pairs = zip(shape, sizes, strict=True)
        return replace(self, shape=tuple(axis if size < 0 else size for axis, size in pairs))

    def to_json(self) -> dict[str, object]:
        stored = {each.name: getattr(self, each.name) for each in fields(self)}
        return stored | {"element": self.element.name, "key": self.key and self.key.name}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        typed = {
            "element": BY_NAME[stored["element"]],
            "key": BY_NAME.get(stored["key"]),
            "shape": None if stored["shape"] is None else tuple(stored["shape"]),
        }
        return cls(**{**stored, **typed})


@dataclass(frozen=True)
class BlankRules:
    """What a model's graph shows about a blank (NaN) in its inputs."""

    # The inputs that must have values, each with the columns that must, or None for all.
    needed: dict[str, list[int] | None]
    # The outputs that are a model's prediction, and not its inputs passed on one by one.
    predictions: list[str]
    # For an output that is a label, the outputs with the scores that it was ranked from.
    scores: dict[str, list[str]]


class StoredSignature(TypedDict):
    """A signature as JSON. One of format 1 has only its ports."""

    inputs: list[dict[str, object]]
    outputs: list[dict[str, object]]
    blank_rules: NotRequired[dict[str, Any] | None]
    axis_names: NotRequired[list[str] | None]
    output_shapes: NotRequired[dict[str, list[int]]]
    categories: NotRequired[dict[str, list[dict[str, Any] | None]]]


@dataclass(frozen=True)
class Signature:
    inputs: dict[str, Port]
    outputs: dict[str, Port]
    blank_rules: BlankRules | None = None
    # The names of the inputs' axes in the file, before any override. None if they were not read.
    axis_names: list[str] | None = None
    # A session's `output_shape`. Exporters often declare sizes wrongly, so only these are checked.
    output_shapes: dict[str, list[int]] = field(default_factory=dict)
    categories: InputCategories = field(default_factory=dict)

    @cached_property
    def required_inputs(self) -> frozenset[str]:
        return frozenset(name for name, port in self.inputs.items() if port.required)

    @cached_property
    def output_names(self) -> list[str]:
        return list(self.outputs)

    @cached_property
    def shared_axes(self) -> tuple[tuple[str, str, int], ...]:
        """Returns (axis name, input name, axis) for each axis whose name appears more than once."""
        named = [
            (name, port.name, axis)
            for port in self.inputs.values()
            if port.container == "tensor"
            for axis, name in enumerate(port.shape or ())
            if isinstance(name, str)
        ]
        uses = Counter(name for name, _, _ in named)
        return tuple(each for each in named if uses[each[0]] > 1)

    @cached_property
    def columns(self) -> list[list[str]]:
        """Returns the inputs' names by type and shape, if all are required tensors with axes."""
        groups: dict[object, list[str]] = {}
        for name, port in self.inputs.items():
            if port.container != "tensor" or not port.required or not port.sizes:
                return []
            groups.setdefault((port.element, port.sizes), []).append(name)
        return list(groups.values())

    @cached_property
    def has_many_alike(self) -> bool:
        return 0 < 3 * len(self.columns) < len(self.inputs)

    @cached_property
    def is_table(self) -> bool:
        """Says whether each input is one column, with a value for each row."""
        shapes = {port.sizes for port in self.inputs.values()}
        return bool(self.columns) and shapes <= {(-1,), (1,), (-1, 1), (1, 1)}

    def stated_shapes(
        self, own: OwnOptions
    ) -> Iterator[tuple[str, dict[str, list[int]], dict[str, Port]]]:
        """Yields the name, shapes and ports of `input_shape`, and then of `output_shape`."""
        yield "input_shape", own.get("input_shape", {}), self.inputs
        yield "output_shape", own.get("output_shape", {}), self.outputs

    def with_fixed_axes(self, own: OwnOptions) -> Signature:
        """Applies a session's `input_shape` and `output_shape`."""
        fixed = replace(
            self,
            inputs=dict(self.inputs),
            outputs=dict(self.outputs),
            output_shapes=own.get("output_shape", {}),
        )
        for side, shapes, ports in fixed.stated_shapes(own):
            for name, sizes in shapes.items():
                where = f"option.{side}, {quote(name)}"
                if name not in ports:
                    raise BadRequest(f"{where}: no such name; {suggestion(name, ports)}")
                ports[name] = ports[name].with_fixed_axes(sizes, where)
        return fixed

    def check_outputs(self, names: Sequence[str], outputs: Sequence[Any]) -> None:
        """Refuses a run's outputs if they do not fit the session's `output_shape`."""
        for name, output in zip(names, outputs, strict=True):
            sizes = self.output_shapes.get(name)
            if sizes is None or output is None:
                continue
            pairs = zip(sizes, output.shape, strict=False)
            if len(sizes) != output.ndim or any(size not in (got, -1) for size, got in pairs):
                raise BadRequest(
                    f"output {quote(name)}: expected the session's output_shape, {sizes}, got the "
                    f"shape {list(output.shape)}"
                )

    def to_json(self) -> StoredSignature:
        return {
            "inputs": [port.to_json() for port in self.inputs.values()],
            "outputs": [port.to_json() for port in self.outputs.values()],
            "blank_rules": asdict(self.blank_rules) if self.blank_rules else None,
            "axis_names": self.axis_names,
            "output_shapes": self.output_shapes,
            "categories": {
                name: [asdict(each) if each else None for each in columns]
                for name, columns in self.categories.items()
            },
        }

    @classmethod
    def from_json(cls, stored: StoredSignature) -> Self:
        inputs, outputs = (
            {port.name: port for port in map(Port.from_json, side)}
            for side in (stored["inputs"], stored["outputs"])
        )
        rules = stored.get("blank_rules")
        return cls(
            inputs,
            outputs,
            BlankRules(**rules) if rules else None,
            stored.get("axis_names"),
            stored.get("output_shapes", {}),
            {
                name: [Categories(**each) if each else None for each in columns]
                for name, columns in stored.get("categories", {}).items()
            },
        )
