"""Recurrent layers, whose input is [steps, batch, features]."""

from inference.engine.batching.errors import NodeUnproved
from inference.engine.batching.nodes import Node, Rule
from inference.engine.batching.values import Tensor

WEIGHTS = (1, 2, 3, 7)
STATES = (5, 6)


def recurrent(node: Node) -> list[Tensor]:
    if node.attribute("layout", 0):
        raise NodeUnproved("has its batch first, which the proof does not follow")
    x = node.tensor(0)
    x.require_apart([0, 2])
    for index in node.given(1):
        if index in WEIGHTS:
            node.shared(index)
        else:
            x.require_aligned(node.tensor(index), 1 if index in STATES else 0)
    directions, _, width = node.shared(2).shape
    state = x.rearranged([directions, 1, width])
    return [x.rearranged([0, directions, 1, width]), state, state]


RULES = (
    Rule(
        "GRU LSTM RNN",
        recurrent,
        "activation_alpha activation_beta activations clip direction hidden_size input_forget "
        "layout linear_before_reset",
    ),
)
