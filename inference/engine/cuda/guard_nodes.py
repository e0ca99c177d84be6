"""Writes the nodes of a guard. Each has a CUDA kernel, and the same form from opset 9 on."""

from dataclasses import dataclass

import numpy as np
from onnx import AttributeProto, NodeProto, TensorProto, helper, numpy_helper

from inference.engine.cuda.errors import guard_name

FIRST_OPSET = 9


@dataclass(frozen=True)
class Apply:
    """An operator and its inputs. It becomes a node only if a guard comes to need it."""

    operator: str
    inputs: tuple[Term, ...]
    # A string for a value refers to an attribute of the function that the node is in.
    attributes: tuple[tuple[str, int | str], ...] = ()


# A string is a value's name. A number is a scalar constant, and a tuple is a vector of int64.
Term = Apply | str | int | tuple[int, ...]


def apply(operator: str, *inputs: Term, **attributes: int | str) -> Apply:
    return Apply(operator, inputs, tuple(attributes.items()))


def subtract(left: Term, right: Term) -> Term:
    if isinstance(left, int) and isinstance(right, int):
        return left - right
    return apply("Sub", left, right)


def as_int64(value: Term) -> Apply:
    return apply("Cast", value, to=TensorProto.INT64)


class GuardWriter:
    """Makes the nodes for one scope's guards, and each of them only once."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._names: dict[Term, str] = {}
        self._nodes: list[NodeProto] = []

    def guard(self, value: str, element: int, is_bad: Term, cause: str, number: int) -> str:
        """Returns the name of a copy of `value` that is made only if nothing in `is_bad` is true.

        `element` is the copy's type. If that is undefined, the opset must have CastLike.
        """
        # NonZero brings its count to the host in one wait. Reductions would need cuDNN, and differ
        # between opsets and for empty tensors.
        count = apply("Size", apply("NonZero", apply("Reshape", is_bad, (-1,))))
        # Every provider checks on the host that a shape fits, and this fits only a count of 0.
        trap = apply("Reshape", (0,), apply("Add", count, (1,)))
        if trap not in self._names:
            self._write(trap)
            self._nodes[-1].name = guard_name(number, cause)
        # No optimisation can remove this subtraction, and it keeps the value's shape.
        zero = apply("Gather", trap, 0)
        if element == TensorProto.UNDEFINED:
            return self._write(apply("Sub", value, apply("CastLike", zero, value)))
        return self._write(apply("Cast", apply("Sub", as_int64(value), zero), to=element))

    def take_nodes(self) -> list[NodeProto]:
        """Returns the nodes that have been made since the last call."""
        nodes, self._nodes = self._nodes, []
        return nodes

    def _write(self, term: Term) -> str:
        if isinstance(term, str):
            return term
        if term not in self._names:
            if isinstance(term, Apply):
                node = helper.make_node(term.operator, list(map(self._write, term.inputs)), [])
                node.attribute.extend(_attribute(*each) for each in term.attributes)
            else:
                constant = numpy_helper.from_array(np.array(term, np.int64))
                node = helper.make_node("Constant", [], [], value=constant)
            node.name = self._names[term] = f"{self._prefix}{len(self._names)}"
            node.output.append(node.name)
            self._nodes.append(node)
        return self._names[term]


def _attribute(name: str, value: int | str) -> AttributeProto:
    if isinstance(value, str):
        return AttributeProto(name=name, type=AttributeProto.INT, ref_attr_name=value)
    return helper.make_attribute(name, value)
