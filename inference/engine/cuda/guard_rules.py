"""Says which values each operator's CPU kernel refuses, where its CUDA kernel does not.

The CUDA kernels write zeros, clamp the index, or read and write outside the tensor. Their own
assertions are left out of release builds.
"""

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass

from onnx import NodeProto, TensorProto

from inference.engine.cuda.guard_nodes import Term, apply, as_int64, subtract
from inference.engine.cuda.scopes import Scope

INT32, INT64 = TensorProto.INT32, TensorProto.INT64
# CUDA has no kernel for a narrower Mod, so that runs on the CPU and is checked there.
WIDE_INTEGERS = {INT32, INT64, TensorProto.UINT32, TensorProto.UINT64}
INTEGERS = WIDE_INTEGERS | {
    *(TensorProto.INT8, TensorProto.UINT8, TensorProto.INT16, TensorProto.UINT16)
}
# CastLike, and Shape's `start`, came with this opset.
OPSET_FOR_FUNCTIONS = 15
LARGEST = 2**63 - 1


@dataclass(frozen=True)
class Check:
    """A condition for running a node, which must be met before it may read one of its inputs."""

    at: int
    is_bad: Term
    cause: str
    element: int
    # If the condition is only that this input lies in a fixed range, then this is that range.
    bounds: tuple[int, int] | None = None


@dataclass(frozen=True)
class Site:
    """A node in its scope."""

    node: NodeProto
    scope: Scope

    def input(self, at: int) -> str:
        return self.node.input[at] if at < len(self.node.input) else ""

    def attribute(self, name: str, default: int = 0) -> int | str:
        """Returns the value, or else the name of the function's attribute that gives it."""
        found = (each.ref_attr_name or each.i for each in self.node.attribute if each.name == name)
        return next(found, default)

    def size(self, at: int, axis: int | str) -> Term:
        """Returns the size of an input along an axis, as a number if it is fixed."""
        name = self.input(at)
        if isinstance(axis, str):
            return apply("Gather", self.sizes_from(at, axis), 0)
        shape = self.scope[name].shape or ()
        if -len(shape) <= axis < len(shape) and (size := shape[axis]) is not None:
            return size
        # Before opset 11, Gather is not meant to take a negative index.
        position = axis if axis >= 0 else apply("Add", self.rank(at), axis)
        return apply("Gather", apply("Shape", name), position)

    def sizes_from(self, at: int, axis: int | str) -> Term:
        if isinstance(axis, str):
            return apply("Shape", self.input(at), start=axis)
        return apply("Slice", apply("Shape", self.input(at)), (axis,), (LARGEST,))

    def rank(self, at: int) -> Term:
        shape = self.scope[self.input(at)].shape
        return apply("Size", apply("Shape", self.input(at))) if shape is None else len(shape)

    def within(
        self, at: int, what: str, low: Term, high: Term, element: int = INT64
    ) -> Iterator[Check]:
        """Yields the check that an input lies in an inclusive range, unless it is sure to."""
        if not (name := self.input(at)):
            return
        bounds, cause = None, f"{what} that is out of range"
        if isinstance(low, int) and isinstance(high, int):
            bounds, cause = (low, high), f"{what} outside the range from {low} to {high}"
            known = self.scope[name].drawn_from
            if known is not None and ((low <= known) & (known <= high)).all():
                return
        wide = as_int64(name)
        is_bad = apply("Or", apply("Less", wide, low), apply("Greater", wide, high))
        yield Check(at, is_bad, cause, element, bounds)

    def index(self, size: Term) -> Iterator[Check]:
        """Checks the second input, whose values may count from either end of an axis."""
        return self.within(1, "an index", subtract(0, size), subtract(size, 1))

    def row(self, at: int, what: str, table: int, element: int = INT64) -> Iterator[Check]:
        return self.within(at, what, 0, subtract(self.size(table, 0), 1), element)


Rule = Callable[[Site], Iterator[Check]]


def _along(attribute: str) -> Rule:
    return lambda site: site.index(site.size(0, site.attribute(attribute)))


def _coordinates(site: Site) -> Iterator[Check]:
    """The last axis of the indices holds one index for each of the data's leading axes."""
    first, count = site.attribute("batch_dims"), site.size(1, -1)
    if isinstance(first, int) and isinstance(count, int):
        sizes = {site.size(0, first + at) for at in range(min(count, 64))}
        if len(sizes) == 1:
            return site.index(sizes.pop())
    end = (count,) if isinstance(count, int) else apply("Reshape", count, (1,))
    return site.index(apply("Slice", site.sizes_from(0, first), (0,), end))


def _divisor(integers: Container[int]) -> Rule:
    def rule(site: Site) -> Iterator[Check]:
        name = site.input(1)
        known = site.scope[name].drawn_from
        if known is not None and known.all():
            return
        element = max(site.scope[each].element for each in (*site.node.input, *site.node.output))
        is_zero = apply("Equal", as_int64(name), 0)
        if element in integers:
            yield Check(1, is_zero, "an integer divisor of zero", element)
        elif element == TensorProto.UNDEFINED and site.scope.opset >= OPSET_FOR_FUNCTIONS:
            # Only in an integer type is a half cut down to zero.
            one, two = (apply("Cast", each, to=TensorProto.FLOAT) for each in (1, 2))
            half = apply("CastLike", apply("Div", one, two), name)
            is_integer = apply("Not", apply("Cast", half, to=TensorProto.BOOL))
            yield Check(1, apply("And", is_zero, is_integer), "an integer divisor of zero", element)

    return rule


def _embeddings(site: Site) -> Iterator[Check]:
    yield from site.row(0, "a token id", 2, INT32)
    yield from site.row(1, "a segment id", 4, INT32)
    yield from site.row(8, "a position", 3, INT32)
    length, rows = site.size(0, 1), site.size(3, 0)
    fits = isinstance(length, int) and isinstance(rows, int) and length <= rows
    if not site.input(8) and not fits:
        yield Check(0, apply("Greater", length, rows), "more tokens than it has positions", INT32)


def _quantised_rows(site: Site) -> Iterator[Check]:
    # In 1.26 the CUDA kernel reads before its table if an index is negative.
    size = site.size(0, site.attribute("gather_axis"))
    return site.within(1, "an index", 0, subtract(size, 1))


def _rotary_positions(site: Site) -> Iterator[Check]:
    """Positions of a rank below 2 are one number, which is the first token's position."""
    rank, rows = site.rank(1), site.size(2, 0)
    span: Term = 1
    if not isinstance(rank, int):
        span = apply("Where", apply("Less", rank, 2), site.size(0, -2), 1)
    elif rank < 2:
        span = site.size(0, -2)
    return site.within(1, "a position", 0, subtract(rows, span))


def _write_positions(site: Site) -> Iterator[Check]:
    axis = site.attribute("axis", -2)
    mode = next((each for each in site.node.attribute if each.name == "mode"), None)
    high: Term = LARGEST
    if isinstance(axis, int) and (mode is None or mode.s == b"linear"):
        high = subtract(site.size(0, axis), site.size(1, axis))
    return site.within(2, "a position", 0, high)


def _grouped_attention(site: Site) -> Iterator[Check]:
    # The total is defined as the longest length plus 1. It is the same value in every layer, so
    # one guard serves them all, where a bound taken from each layer's cache would need many.
    total = as_int64(apply("Reshape", site.input(6), ()))
    yield from site.within(5, "a length", 0, subtract(total, 1), INT32)
    if site.input(7) and site.attribute("do_rotary") == 1:
        yield from site.row(9, "a position", 7)


RULES: dict[str, Rule] = {
    "Gather": _along("axis"),
    "GatherElements": _along("axis"),
    "Scatter": _along("axis"),
    "ScatterElements": _along("axis"),
    "GatherND": _coordinates,
    "ScatterND": _coordinates,
    "Div": _divisor(INTEGERS),
    "Mod": _divisor(WIDE_INTEGERS),
    "RoiAlign": lambda site: site.row(2, "a batch index", 0),
    "ReverseSequence": lambda site: site.within(
        1, "a length", 0, site.size(0, site.attribute("time_axis"))
    ),
    "RotaryEmbedding": lambda site: site.row(3, "a position", 1),
    "TensorScatter": _write_positions,
    "Attention": lambda site: site.within(6, "a length", 0, site.size(1, -2)),
    "com.microsoft.EmbedLayerNormalization": _embeddings,
    "com.microsoft.GatherBlockQuantized": _quantised_rows,
    "com.microsoft.RotaryEmbedding": _rotary_positions,
    "com.microsoft.MRotaryEmbedding": lambda site: site.row(1, "a position", 2),
    "com.microsoft.GroupQueryAttention": _grouped_attention,
    "com.microsoft.NGramRepeatBlock": lambda site: site.within(
        0, "a token id", 0, subtract(site.size(1, 1), 1)
    ),
}
