"""The operators that are known to keep rows apart, and the conditions on which each does."""

from collections.abc import Iterable, Sequence

from inference.engine.batching.errors import NodeUnproved
from inference.engine.batching.naming import name_value
from inference.engine.batching.nodes import MICROSOFT, ML, STANDARD, Rule
from inference.engine.batching.rules import (
    along_axes,
    arithmetic,
    attention,
    classical,
    control_flow,
    elementwise,
    generators,
    indexing,
    products,
    quantisation,
    recurrent,
    reshaping,
    sequences,
    slicing,
    spatial,
    text,
)
from inference.engine.batching.values import Value

# Before widening a range, read what the new opset changes in the operators that have rules.
KNOWN_OPSETS = {STANDARD: range(7, 29), ML: range(1, 6), MICROSOFT: range(1, 2)}

RULES: dict[tuple[str, str], Rule] = {
    (rule.domain, operator): rule
    for module in (
        *(along_axes, arithmetic, attention, classical, control_flow, elementwise, generators),
        *(indexing, products, quantisation, recurrent, reshaping, sequences, slicing, spatial),
        text,
    )
    for rule in module.RULES
    for operator in rule.operators.split()
}

# These have no rule. They are listed only so that the reason can say more than that.
KNOWN_UNSAFE = {
    "draws random numbers": (
        "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike"
    ),
    "is dynamically quantised, and so scales by the whole batch": (
        "DynamicQuantizeLinear DynamicQuantizeLSTM DynamicQuantizeMatMul"
    ),
    "gives a shape that depends on values": "Compress NonMaxSuppression NonZero Unique",
}


def find_rule(
    domain: str,
    operator: str,
    opset: int,
    attributes: Iterable[str],
    inputs: Sequence[Value | None],
) -> Rule:
    rule = RULES.get((domain, operator))
    if rule is None:
        reasons = (why for why, names in KNOWN_UNSAFE.items() if operator in names.split())
        raise NodeUnproved(next(reasons, "is not known to keep rows apart"))
    if opset not in KNOWN_OPSETS[domain]:
        raise NodeUnproved(f"is of opset {opset}, which the proof does not know")
    for name in attributes:
        if name not in rule.attributes.split():
            raise NodeUnproved(
                f"has the attribute {name_value(name)}, which the proof does not know"
            )
    if rule.inputs is not None and any(each is not None for each in inputs[rule.inputs :]):
        raise NodeUnproved("has an input that the proof does not know")
    return rule
