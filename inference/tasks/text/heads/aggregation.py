"""From each token's scores to entities, by the strategies of transformers' pipeline."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from inference.schema.element_types import Array
from inference.tasks.text.offsets import Span

STRATEGIES = ("none", "simple", "first", "average", "max")


class Found(NamedTuple):
    """An entity, or with the strategy `none`, one token."""

    label: str
    score: float
    start: int  # This and `end` count characters.
    end: int
    tokens: slice  # of all the text's tokens


class Tags:
    """What a model's labels mean, and which of them a request has no use for."""

    def __init__(self, labels: Sequence[str], ignored: Iterable[str], strategy: str) -> None:
        self.strategy = strategy
        self.names = labels if strategy == "none" else [each.split("-", 1)[-1] for each in labels]
        ignored = set(ignored)
        self.is_kept = np.array([name not in ignored for name in self.names])
        self.begins = np.array([label.startswith("B-") for label in labels])
        # Labels that differ only in B- or I- have one type, and so can continue each other.
        types = [label[2:] if label.startswith(("B-", "I-")) else label for label in labels]
        numbers = {name: at for at, name in enumerate(types)}
        self.types = np.array([numbers[name] for name in types])


def aggregate(
    scores: Array, first: int, spans: Sequence[Span], continues: Array | None, tags: Tags
) -> list[Found]:
    """`scores` has a row for each token, from the text's `first` on. The rest cover the whole text.

    `continues` says which tokens continue a word. Only the strategies that join words need it.
    """
    count = len(scores)
    starts = np.arange(count)
    if continues is not None:
        starts = np.flatnonzero(~continues[first : first + count] | (starts == 0))
        scores = _score_words(scores, starts, tags.strategy)
    classes, best = scores.argmax(1), scores.max(1)
    if tags.strategy != "none":
        types, is_new = tags.types[classes], tags.begins[classes]
        is_new[0] = True
        is_new[1:] |= types[1:] != types[:-1]
        groups = np.flatnonzero(is_new)
        best = np.add.reduceat(best, groups) / _sizes(groups, len(best))
        starts, classes = starts[groups], classes[groups]
    bounds = [*(starts + first).tolist(), first + count]
    kept = np.flatnonzero(tags.is_kept[classes])
    found = []
    for at, kind, score in zip(*(each.tolist() for each in (kept, classes[kept], best[kept]))):  # noqa: B905
        start, end = bounds[at], bounds[at + 1]
        found.append(
            Found(tags.names[kind], score, spans[start][0], spans[end - 1][1], slice(start, end))
        )
    return found


def _sizes(starts: Array, total: int) -> Array:
    return np.asarray(np.append(starts[1:], total) - starts)


def _score_words(scores: Array, starts: Array, strategy: str) -> Array:
    if strategy == "first":
        return scores[starts]
    sizes = _sizes(starts, len(scores))
    if strategy == "average":
        return np.asarray(np.add.reduceat(scores, starts) / sizes[:, None])
    best = scores.max(1)
    surest = np.flatnonzero(best == np.repeat(np.maximum.reduceat(best, starts), sizes))
    return scores[surest[np.searchsorted(surest, starts)]]


def without_overlaps(found: Iterable[Found]) -> list[Found]:
    """Of the entities from several windows that overlap, keeps the longest, and then the surest."""
    kept: list[Found] = []
    for each in sorted(found, key=attrgetter("start")):
        if not kept or each.start >= kept[-1].end:
            kept.append(each)
        elif (each.end - each.start, each.score) > (kept[-1].end - kept[-1].start, kept[-1].score):
            kept[-1] = each
    return kept


def window_starts(count: int, size: int, overlap: int) -> range:
    """Returns the first token of each window. The last is the first that reaches the end."""
    return range(0, max(count - overlap, min(count, 1)), size - overlap)


def join_windows(windows: Sequence[Array], overlap: int) -> Array:
    """Returns each token's scores from the window in which it has the most text around it."""
    early = overlap // 2
    last = len(windows) - 1
    return np.concatenate(
        [
            scores[early if at else 0 : len(scores) - (0 if at == last else overlap - early)]
            for at, scores in enumerate(windows)
        ]
    )
