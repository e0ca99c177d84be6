"""Lays a pipeline out in rows: its inputs at the top, and each step below those that feed it."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from inference.schema.pipelines.definition import Definition, in_order

INPUTS, OUTPUTS = "inputs", "outputs"
# In pixels. An arrow that passes a row has a lane of its own there, so that it crosses no box.
WIDTH, HEIGHT, LANE, GAP, ROW_GAP, MARGIN = 200, 52, 70, 20, 48, 4

type Node = int | str  # a step's index, INPUTS or OUTPUTS
type Edge = tuple[Node, Node]


@dataclass(frozen=True)
class Arrow:
    path: str
    tensors: Sequence[str]
    x: int  # of its label
    y: int


@dataclass(frozen=True)
class Drawing:
    width: int
    height: int
    corners: Mapping[Node, tuple[int, int]]  # of the boxes, at their top left
    arrows: Sequence[Arrow]


def draw(definition: Definition) -> Drawing:
    edges = _edges(definition)
    levels: dict[Node, int] = {INPUTS: 0}
    nodes: list[Node] = [*in_order(definition), OUTPUTS]
    for node in nodes:
        levels[node] = 1 + max(levels[start] for start, end in edges if end == node)
    routes = {edge: _route(edge, levels) for edge in edges}
    rows: list[dict[Hashable, list[Hashable]]] = [{} for _ in range(levels[OUTPUTS] + 1)]
    rows[0][INPUTS] = []
    for (start, _), route in routes.items():
        for level, (above, place) in enumerate(pairwise(route), levels[start] + 1):
            rows[level].setdefault(place, []).append(above)

    def room(place: Hashable) -> int:
        return (WIDTH if place in levels else LANE) + GAP

    width, centres = max(sum(map(room, row)) for row in rows), dict[Hashable, tuple[int, int]]()
    for level, row in enumerate(rows):
        x = (width - sum(map(room, row))) // 2
        # Each goes beneath the middle of those that feed it, which leaves few arrows crossed.
        middles = {each: fmean([centres[at][0] for at in row[each]] or [0]) for each in row}
        for place in sorted(row, key=middles.__getitem__):
            centres[place] = x + room(place) // 2, MARGIN + level * (HEIGHT + ROW_GAP)
            x += room(place)
    arrows = [_arrow([centres[at] for at in routes[edge]], edges[edge]) for edge in edges]
    corners = {node: (centres[node][0] - WIDTH // 2, centres[node][1]) for node in levels}
    return Drawing(width, centres[OUTPUTS][1] + HEIGHT + MARGIN, corners, arrows)


def _edges(definition: Definition) -> dict[Edge, list[str]]:
    """Returns the tensors that pass between each two nodes."""
    steps = definition["steps"]
    sources = {name: at for at, step in enumerate(steps) for name in step["outputs"].values()}
    taken: dict[Node, list[str]] = {
        at: sorted(set(step["inputs"].values())) for at, step in enumerate(steps)
    }
    taken[OUTPUTS] = [port["name"] for port in definition["outputs"]]
    edges: dict[Edge, list[str]] = {}
    for node, names in taken.items():
        for name in names:
            edges.setdefault((sources.get(name, INPUTS), node), []).append(name)
    return edges


def _route(edge: Edge, levels: Mapping[Node, int]) -> list[Hashable]:
    start, end = edge
    return [start, *((edge, level) for level in range(levels[start] + 1, levels[end])), end]


def _arrow(tops: Sequence[tuple[int, int]], tensors: Sequence[str]) -> Arrow:
    """Takes the middle of the top edge of each place that it passes."""
    (x, y), (next_x, next_y) = tops[:2]
    path = f"M{x} {y + HEIGHT}"
    for at, ((from_x, _), (to_x, to_y)) in enumerate(pairwise(tops)):
        bend = to_y - ROW_GAP // 2
        path += f"{f'V{to_y - ROW_GAP}' if at else ''}C{from_x} {bend} {to_x} {bend} {to_x} {to_y}"
    if len(tops) > 2:
        return Arrow(path, tensors, next_x, next_y + HEIGHT // 2)
    return Arrow(path, tensors, (x + next_x) // 2, next_y - ROW_GAP // 2)
