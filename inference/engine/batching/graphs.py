"""Applies the rules to a graph, to its subgraphs and to the functions that it calls."""

import time
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    OperatorSetIdProto,
    SparseTensorProto,
    TensorProto,
    ValueInfoProto,
)

from inference.engine.batching import constants
from inference.engine.batching.errors import NodeUnproved, Unproved
from inference.engine.batching.naming import name_node, name_value
from inference.engine.batching.nodes import STANDARD, Node
from inference.engine.batching.ordering import needed_nodes
from inference.engine.batching.rules import find_rule
from inference.engine.batching.values import Tensor, Value

MOST_STEPS = 1_000_000
LONGEST_SECONDS = 10
DEEPEST_NESTING = 32
# The runtime prefers an operator of its own to a function of the same name.
RUNTIME_DOMAINS = ("ai.onnx", "com.microsoft", "com.ms.", "org.pytorch.")


@dataclass(frozen=True)
class Scope:
    values: ChainMap[str, Value] = field(default_factory=ChainMap)
    # Inside a function, these are the attributes that it was called with.
    arguments: Mapping[str, AttributeProto] = field(default_factory=dict)
    depth: int = 0


class Interpreter:
    """Describes the values of one model, within limits on its own work."""

    def __init__(self, model: ModelProto, folder: Path) -> None:
        self._folder = folder
        self._opsets: dict[str, int] = {}
        # Overloads share a key, so that nothing rests on which of them the runtime would pick.
        self._functions = {(_domain(each.domain), each.name): each for each in model.functions}
        self._steps = 0
        self._deadline = time.monotonic() + LONGEST_SECONDS
        if len(self._functions) != len(model.functions):
            raise Unproved("it defines a function twice")
        self._import(model.opset_import)
        for function in model.functions:
            self._import(function.opset_import)

    def _import(self, opsets: Iterable[OperatorSetIdProto]) -> None:
        # The runtime inlines functions, so it is unclear which of two opsets it would go by.
        for opset in opsets:
            if self._opsets.setdefault(_domain(opset.domain), opset.version) != opset.version:
                raise Unproved("it imports two opsets of one domain")

    def run(self, graph: GraphProto, inputs: Mapping[str, Value], outer: Scope) -> list[Value]:
        """Describes a graph's outputs. Only the nodes and constants that they need are read."""
        stored: list[tuple[str, TensorProto | SparseTensorProto]] = [
            *((each.name, each) for each in graph.initializer),
            *((each.values.name, each) for each in graph.sparse_initializer),
        ]
        self._spend(len(stored))
        outputs = [each.name for each in graph.output]
        nodes, used = needed_nodes(graph.node, [*inputs, *(name for name, _ in stored)], outputs)
        values = outer.values.new_child(dict(inputs))
        for name, constant in stored:
            if name in used:
                self._spend(1)
                values[name] = constants.describe(constant, self._folder)
        self._spend(len(graph.node))
        self._run_nodes(nodes, used, replace(outer, values=values, depth=outer.depth + 1))
        _check_declared((*graph.input, *graph.value_info, *graph.output), values)
        return [values[name] for name in outputs]

    def _run_subgraph(
        self, outer: Scope, graph: GraphProto, inputs: Sequence[Value]
    ) -> list[Value]:
        names = [each.name for each in graph.input]
        return self.run(graph, dict(zip(names, inputs, strict=True)), outer)

    def _run_nodes(self, nodes: Iterable[NodeProto], used: set[str], scope: Scope) -> None:
        if scope.depth > DEEPEST_NESTING:
            raise Unproved("its subgraphs or functions are nested too deeply to follow")
        for node in nodes:
            self._spend(1 + len(node.input) + len(node.output))
            try:
                results = self._apply(node, scope)
                if used.intersection(node.output[len(results) :]):
                    raise NodeUnproved("has an output that is not known to keep rows apart")
            except NodeUnproved as error:
                raise Unproved(f"{name_node(node)} {error}") from None
            except (ArithmeticError, LookupError, TypeError, ValueError) as error:
                # The runtime loads many a node that it could never run.
                raise Unproved(f"{name_node(node)} has a form that is not understood") from error
            scope.values.update(pair for pair in zip(node.output, results, strict=False) if pair[0])

    def _apply(self, node: NodeProto, scope: Scope) -> Sequence[Value]:
        inputs = [scope.values[name] if name else None for name in node.input]
        attributes = dict(_attributes(node, scope))
        domain = _domain(node.domain)
        if function := self._functions.get((domain, node.op_type)):
            return self._call(function, node, attributes, scope)
        opset = self._opsets.get(domain, 0)
        rule = find_rule(domain, node.op_type, opset, attributes, inputs)
        run_subgraph = partial(self._run_subgraph, scope)
        results = rule.infer(
            Node(node.op_type, opset, inputs, node.output, attributes, self._folder, run_subgraph)
        )
        return results if isinstance(results, Sequence) else [results]

    def _call(
        self,
        function: FunctionProto,
        node: NodeProto,
        attributes: Mapping[str, AttributeProto],
        caller: Scope,
    ) -> list[Value]:
        if function.domain == STANDARD or function.domain.startswith(RUNTIME_DOMAINS):
            raise NodeUnproved("calls a function that an operator of the runtime may replace")
        self._spend(len(function.node))
        given = zip(function.input, node.input, strict=False)
        values = ChainMap({inner: caller.values[outer] for inner, outer in given if outer})
        absent = set(function.input) - set(values)
        body = [_without(each, absent) for each in function.node]
        defaults = {each.name: each for each in function.attribute_proto}
        nodes, used = needed_nodes(body, list(values), function.output)
        self._run_nodes(nodes, used, Scope(values, {**defaults, **attributes}, caller.depth + 1))
        _check_declared(function.value_info, values)
        return [values[name] for name in function.output]

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MOST_STEPS or time.monotonic() > self._deadline:
            raise Unproved("its graph is too large to follow")


def _domain(name: str) -> str:
    return STANDARD if name == "ai.onnx" else name


def _attributes(node: NodeProto, scope: Scope) -> Iterator[tuple[str, AttributeProto]]:
    """Returns a node's attributes, with those that refer to its function's filled in."""
    if len({each.name for each in node.attribute}) != len(node.attribute):
        raise NodeUnproved("has an attribute twice")
    for attribute in node.attribute:
        if not attribute.ref_attr_name:
            yield attribute.name, attribute
        elif argument := scope.arguments.get(attribute.ref_attr_name):
            if argument.HasField("g"):
                raise NodeUnproved("takes a subgraph from its function's caller")
            yield attribute.name, argument


def _without(node: NodeProto, absent: set[str]) -> NodeProto:
    """Returns a function's node, less the optional inputs that the caller left out."""
    if absent.isdisjoint(node.input):
        return node
    copy = NodeProto()
    copy.CopyFrom(node)
    copy.input[:] = ["" if name in absent else name for name in node.input]
    return copy


def _check_declared(declared: Iterable[ValueInfoProto], values: Mapping[str, Value]) -> None:
    """The proof ignores declared shapes, but the runtime folds them into the graph as constants."""
    for each in declared:
        value, axes = values.get(each.name), each.type.tensor_type.shape.dim
        axis = value.axis if isinstance(value, Tensor) else None
        if axis is not None and axis < len(axes) and axes[axis].dim_value > 0:
            raise Unproved(f"{name_value(each.name)} is declared with a fixed number of rows")
