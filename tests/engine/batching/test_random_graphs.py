"""Whatever the proof accepts gives each caller its solo answer in ONNX Runtime.

For a longer search, set ORTSITE_TEST_GRAPHS to the number of graphs.
"""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest

from inference.engine.batching.errors import Unproved
from inference.engine.batching.proof import describe_outputs
from inference.engine.merging import join
from inference.schema.synthetic_inputs import same
from tests.engine.batching.random_graphs import MOVES, RandomGraph
from tests.engine.batching.running import (
    gives_solo_answers,
    keeps_nan_to_itself,
    load,
    reason,
    row_counts,
)

GRAPHS = int(os.environ.get("ORTSITE_TEST_GRAPHS", 1500))


def check_description(model, requests):
    """Checks what the proof says of a value, even if that would not do for an output.

    A false claim is then found at once, and not only by a graph that goes on to exploit it.
    """
    try:
        (described,) = describe_outputs(model, Path())
    except Unproved:
        return
    run, rows = load(model, "disable"), row_counts(requests)
    (merged,) = run(join(requests))
    assert merged.ndim == described.rank
    assert all(
        size.number in (None, real)
        for size, real in zip(described.shape, merged.shape, strict=True)
    )
    alone = [run(request)[0] for request in requests]
    if described.axis is None:
        assert all(same(each, merged, 1e-3) for each in alone)
    elif outer := described.outer.number:
        turns = outer * int(np.prod(merged.shape[: described.axis]))
        parts = np.split(merged.reshape(turns, sum(rows), -1), np.cumsum(rows)[:-1], axis=1)
        for own, part in zip(alone, parts, strict=True):
            assert same(own.ravel(), part.ravel(), 1e-3)


def check_graph(seed):
    """Returns whether the graph is accepted."""
    graph = RandomGraph(seed).grow(MOVES)
    model = graph.model()
    try:
        for name in graph.arrays:
            check_description(graph.model(name), graph.requests)
        if reason(model):
            return False
        run = load(model)
        assert gives_solo_answers(run, graph.requests)
        assert keeps_nan_to_itself(run, graph.requests)
    except Exception as error:
        error.add_note(f"seed {seed}: {onnx.printer.to_text(model)}")
        raise
    return True


@pytest.mark.parametrize("graphs", [100, pytest.param(GRAPHS, marks=pytest.mark.long)])
def test_an_accepted_graph_gives_each_caller_its_solo_answer(graphs):
    accepted = sum(map(check_graph, range(graphs)))
    assert 0.25 < accepted / graphs < 0.75
