"""Makes a model refuse on a GPU the values that it refuses on the CPU, such as a bad index.

This imports onnx and reads the model's graph, so it belongs in the load check's child process.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import onnx
from onnx import NodeProto, helper

from inference.engine.batching.naming import name_node
from inference.engine.cuda.guard_nodes import FIRST_OPSET, GuardWriter
from inference.engine.cuda.guard_rules import OPSET_FOR_FUNCTIONS, RULES, Check, Site
from inference.engine.cuda.inferred_types import operator
from inference.engine.cuda.scopes import Scope, find_scopes, standard_opset

# A model of only the runtime's own operators need not import the standard ones.
DEFAULT_OPSET = 17


@dataclass(frozen=True)
class Guards:
    # No node checks these inclusive ranges, so `check_ranges` must do so before every run.
    input_ranges: dict[str, tuple[int, int]]
    # This says whether nodes were inserted. `explain_guard` reads the errors that they cause.
    is_changed: bool


def add_guards(model: onnx.ModelProto) -> Guards:
    """Changes the model in place. Its external data need not have been read."""
    if not standard_opset(model.opset_import):
        model.opset_import.append(helper.make_opsetid("", DEFAULT_OPSET))
    scopes = find_scopes(model)
    prefix = _unused_prefix(scopes)
    ranges: dict[str, tuple[int, int]] = {}
    guards = 0
    for number, scope in enumerate(scopes):
        writer = GuardWriter(f"{prefix}{number}_")
        tokens = _summed_embeddings(scope)
        inserted = 0
        for position, node in enumerate(list(scope.body.node)):
            for check in _checks(node, scope):
                source = scope[node.input[check.at]].input_name
                # A subgraph may never run, and then its indices may be anything.
                if scope.is_main and source and check.bounds:
                    low, high = ranges.get(source, check.bounds)
                    least = 0 if node.output[0] in tokens else check.bounds[0]
                    ranges[source] = max(low, least), min(high, check.bounds[1])
                elif scope.opset >= FIRST_OPSET:
                    guards += 1
                    cause = f"{name_node(node)} was given {check.cause}"
                    node.input[check.at] = writer.guard(
                        node.input[check.at], check.element, check.is_bad, cause, guards
                    )
            for new in writer.take_nodes():
                scope.body.node.insert(position + inserted, new)
                inserted += 1
    if guards:
        for function in model.functions:
            if not standard_opset(function.opset_import):
                function.opset_import.append(helper.make_opsetid("", scopes[0].opset))
    return Guards(ranges, guards > 0)


def _checks(node: NodeProto, scope: Scope) -> list[Check]:
    rule = RULES.get(operator(node))
    if rule is None or len(node.input) < 2 or not node.output:
        return []
    # The runtime keeps this on the CPU, whose kernel makes the check.
    if scope[node.output[0]].origin == "shape arithmetic":
        return []
    if scope.opset < OPSET_FOR_FUNCTIONS and any(
        each.ref_attr_name and each.name.endswith(("axis", "batch_dims")) for each in node.attribute
    ):
        return []
    return list(rule(Site(node, scope)))


def _summed_embeddings(scope: Scope) -> set[str]:
    """Returns the outputs of the Gather nodes that are added up and then normalised, as in BERT.

    The runtime may fuse them into an EmbedLayerNormalization, which takes no negative index.
    """
    makers = {node.output[0]: node for node in scope.body.node if node.output}

    def terms(name: str, depth: int) -> Iterator[str]:
        node = makers.get(name)
        if node is not None and operator(node) == "Add" and depth < 2:
            for each in node.input:
                yield from terms(each, depth + 1)
        elif node is not None and operator(node) == "Gather" and depth > 0:
            yield name

    normalisers = ("LayerNormalization", "ReduceMean")
    sums = (each.input[:1] for each in scope.body.node if operator(each) in normalisers)
    return {term for names in sums for name in names for term in terms(name, 0)}


def _unused_prefix(scopes: list[Scope]) -> str:
    names = {f"{name}" for scope in scopes for name in scope.values}
    names.update(f"{node.name}" for scope in scopes for node in scope.body.node)
    prefixes = (f"guard{number}_" for number in count())
    return next(each for each in prefixes if not any(name.startswith(each) for name in names))
