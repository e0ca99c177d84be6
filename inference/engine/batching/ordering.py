"""Finds the nodes that a graph's outputs need, in an order in which they can be interpreted."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from onnx import GraphProto, NodeProto

from inference.engine.batching.errors import Unproved


def needed_nodes(
    nodes: Sequence[NodeProto], given: Sequence[str], outputs: Sequence[str]
) -> tuple[list[NodeProto], set[str]]:
    """Returns the nodes, and the names of the values that they and the outputs use.

    The runtime accepts nodes in any order, so the file's own cannot be relied on.
    """
    made = [(name, index) for index, node in enumerate(nodes) for name in node.output if name]
    makers = dict(made)
    if len({*makers, *given}) != len(made) + len(given):
        raise Unproved("it gives two values the same name")

    used = set(outputs)
    needs: dict[int, list[int]] = {}
    pending = [makers[name] for name in outputs if name in makers]
    while pending:
        index = pending.pop()
        if index not in needs:
            names = _names_read(nodes[index])
            used.update(names)
            needs[index] = sorted({makers[name] for name in names if name in makers})
            pending.extend(needs[index])
    try:
        order = TopologicalSorter(dict(sorted(needs.items()))).static_order()
        return [nodes[index] for index in order], used
    except CycleError:
        raise Unproved("its graph has a cycle") from None


def _names_read(node: NodeProto) -> set[str]:
    names = {name for name in node.input if name}
    for attribute in node.attribute:
        if attribute.HasField("g"):
            names |= _names_captured(attribute.g)
    return names


def _names_captured(graph: GraphProto) -> set[str]:
    read = {each.name for each in graph.output}.union(*map(_names_read, graph.node))
    return read.difference(
        (each.name for each in graph.input),
        (each.name for each in graph.initializer),
        (each.values.name for each in graph.sparse_initializer),
        (name for node in graph.node for name in node.output),
    )
