"""How far two of a task's answers differ. Their form alone says how, so no task is named here.

An answer is made of lists, objects and numbers. A list of objects is one row of items. Items with a
`box` or a `start` have been found in the input, and any others are ranked, with the best first.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from inference.errors import BadRequest, unexpected
from inference.schema.comparison import Difference, compare
from inference.schema.element_types import Array
from inference.wording import describe, quote, shorten, suggestion

SCORE, BOX, START = "score", "box", "start"
SIDES = ("xmin", "ymin", "xmax", "ymax")
# So many items beyond a list's cut tell a near tie there from a label that has changed.
SPARE = 100
PIXELS = 1
# At the usual tolerance, probabilities tie only within a tenth of their distance from 0 or 1.
RELATIVE_TIE = 100
NEAREST_TO_ONE = 1e-5  # Nearer than that, a float32 is mostly rounding.
# Two boxes are of one object if they share this much of their area, as PASCAL VOC counts it.
LEAST_OVERLAP = 0.5

type Item = Mapping[str, Any]


class TaskAnswer(NamedTuple):
    value: Any
    longer: Any  # the same, with up to SPARE more items in each list that has been cut
    threshold: float = -math.inf  # the lowest score that is kept

    @classmethod
    def given(cls, value: Any) -> Self:
        return cls(value, value)


class Part(NamedTuple):
    """What two answers have in one place: a row of items, an array, or a single value."""

    where: str
    expected: TaskAnswer
    got: TaskAnswer

    @property
    def is_row(self) -> bool:
        return _is_row(self.expected.value) and _is_row(self.got.value)


def why_not_close(expected: Any, got: TaskAnswer, tolerance: float, pixels: int = PIXELS) -> str:
    """Returns the first difference, or "". What `expected` leaves out of an item is not checked."""
    for part in _parts("", TaskAnswer.given(expected), got):
        if part.is_row:
            reason = _why_row_differs(part.expected.value, part.got, tolerance, pixels)
        else:
            reason = _why_values_differ(part.expected.value, part.got.value, tolerance)
        if reason:
            return f"in {part.where}, {reason}" if part.where else reason
    return ""


def compare_answers(expected: TaskAnswer, got: TaskAnswer, tolerance: float = 0) -> Difference:
    """A row agrees if it has the same best item, or the same things have been found.

    Scores within `tolerance` of each other, or of the threshold, count as a tie.
    """
    found = [
        _compare_rows(part.expected, part.got, tolerance)
        if part.is_row
        else _compare_values(part.expected.value, part.got.value)
        for part in _parts("", expected, got)
    ]
    return Difference(
        max((each.largest for each in found), default=0),
        min((each.cosine for each in found), default=1),
        sum(each.rows for each in found),
        sum(each.agreeing for each in found),
        all(each.discrete_values_agree for each in found),
    )


def check_form(expected: Any, model: Any, where: str) -> None:
    """Refuses a right answer that no version could give, going by one version's own, `model`."""
    if isinstance(model, list):
        if not isinstance(expected, list):
            raise unexpected(where, "an array", describe(expected))
        for at, each in enumerate(expected):
            if model:
                check_form(each, model[min(at, len(model) - 1)], f"{where}[{at}]")
            else:  # With nothing found, there is no item to go by.
                check_form(each, _plain_item(each), f"{where}[{at}]")
    elif isinstance(model, dict):
        if not isinstance(expected, dict) or not expected:
            raise unexpected(where, "an object that is not empty", describe(expected))
        for key, each in expected.items():
            if key not in model:
                raise BadRequest(f"{where}: unknown key {quote(key)}; {suggestion(key, model)}")
            check_form(each, model[key], f"{where}.{key}")
        if BOX in expected and len(expected[BOX]) < len(SIDES):
            raise BadRequest(f"{where}.{BOX} needs all of {', '.join(SIDES)}")
    elif isinstance(model, str | None):
        if not isinstance(expected, str | None):
            raise unexpected(where, "a string", describe(expected))
    elif type(expected) not in (int, float) or not abs(expected) < 1e30:
        raise unexpected(where, "a finite number", describe(expected))


def _plain_item(item: Any) -> dict[str, object]:
    keys = item.items() if isinstance(item, dict) else ()
    others = {key: "" if isinstance(value, str) else 0 for key, value in keys}
    return others | {SCORE: 0, BOX: dict.fromkeys(SIDES, 0)}


def _parts(where: str, expected: TaskAnswer, got: TaskAnswer) -> Iterator[Part]:
    wanted, found = expected.value, got.value
    keys: Sequence[Any] = ()
    if isinstance(wanted, dict) and isinstance(found, dict) and wanted.keys() <= found.keys():
        keys = list(wanted)
    elif _is_nested(wanted) and _is_nested(found) and len(wanted) == len(found):
        keys = range(len(wanted))
    if not keys:
        yield Part(where, _spare_last(expected), _spare_last(got))
    for key in keys:
        inner = (TaskAnswer(a.value[key], a.longer[key], a.threshold) for a in (expected, got))
        yield from _parts(f"{where}[{key!r}]" if len(keys) > 1 else where, *inner)


def _spare_last(answer: TaskAnswer) -> TaskAnswer:
    """Where items are not in order of score, the spare ones may be anywhere among the others."""
    kept, longer = answer.value, answer.longer
    if not _is_row(kept) or longer[: len(kept)] == kept:
        return answer
    return answer._replace(longer=[*kept, *(each for each in longer if each not in kept)])


def _is_nested(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 1
    return isinstance(value, list) and any(
        isinstance(each, list | np.ndarray) for each in value[:1]
    )


def _is_row(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, dict) for each in value)


def _compare_values(expected: Any, got: Any) -> Difference:
    """These have no rows, since an embedding's largest number is no label."""
    try:
        arrays = [np.array(each, np.float64)[None] for each in (expected, got)]
    except TypeError, ValueError:
        is_same = np.array_equal(np.array(expected, object), np.array(got, object))
        return Difference() if is_same else Difference(math.inf, 0)
    return compare(arrays[:1], arrays[1:])._replace(rows=0, agreeing=0)


def _why_values_differ(expected: Any, got: Any, tolerance: float) -> str:
    largest = _compare_values(expected, got).largest
    if largest == math.inf:
        return "a shape differs, or a number is not finite"
    return f"numbers differ by up to {largest:.3g}" if largest > tolerance else ""


def _why_row_differs(
    expected: Sequence[Item], got: TaskAnswer, tolerance: float, pixels: int
) -> str:
    places, cut = _match(expected, got.longer), len(got.value)
    at_threshold = got.threshold + tolerance
    order = []
    for item, place in zip(expected, places, strict=True):
        if place is None:
            if _score(item) <= at_threshold:
                continue
            return f"{_name(item)} is missing{_instead(places, got)}"
        other = got.longer[place]
        if BOX in item and (gap := _box_gap(item, other)) > pixels:
            return f"the box of {_name(item)} is {gap:g} pixels away"
        if SCORE in item and not abs(_score(item) - _score(other)) <= tolerance:
            return f"{_name(item)} has the score {_score(other):.5g}, and not {_score(item):.5g}"
        order.append(place)
    newcomers = sorted(set(range(cut)).difference(order))
    fallen = [place for place in order if place >= cut]
    if len(fallen) > len(newcomers):
        return f"{_name(got.longer[fallen[0]])} is missing"
    # Some may have taken the places of those that have fallen beyond the cut, in a near tie.
    for place in newcomers[len(fallen) :]:
        if not _score(got.longer[place]) <= at_threshold:
            return f"{_name(got.longer[place])} is not expected"
    return _why_out_of_order([*order, *newcomers[: len(fallen)]], got.longer, tolerance)


def _why_out_of_order(order: Sequence[int], items: Sequence[Item], tolerance: float) -> str:
    last = -1
    for place in order:
        if place < last and not _is_tie(items[place], items[last], tolerance):
            return f"{_name(items[place])} comes before {_name(items[last])}"
        last = max(last, place)
    return ""


def _compare_rows(expected: TaskAnswer, got: TaskAnswer, tolerance: float) -> Difference:
    wanted, found = expected.longer, got.longer
    places, cuts = _match(wanted, found), (len(expected.value), len(got.value))
    lost = [wanted[at] for at in range(cuts[0]) if places[at] is None]
    new = [found[place] for place in set(range(cuts[1])).difference(places)]
    if any(BOX in item or START in item for item in [*wanted[:1], *found[:1]]):
        agrees = all(_score(item) <= got.threshold + tolerance for item in [*lost, *new])
    elif wanted and found:
        agrees = places[0] == 0 or bool(
            places[0] and _is_tie(found[0], found[places[0]], tolerance)
        )
    else:
        agrees = not wanted and not found
    # What one side lacks has at most the threshold for its score there.
    absent = max(got.threshold, 0)
    matched = [
        (wanted[at], found[place])
        for at, place in enumerate(places)
        if place is not None and (at < cuts[0] or place < cuts[1])
    ]
    pairs = [(_score(item), _score(other)) for item, other in matched if SCORE in item]
    pairs += [(_score(item), absent) for item in lost if SCORE in item]
    pairs += [(absent, _score(item)) for item in new]
    scores: Array = np.array(pairs, np.float64).reshape(-1, 2)
    largest, cosine, *_ = compare([scores[:, 0]], [scores[:, 1]])
    # A box that has moved differs by the share of its area that no longer overlaps.
    moved = (pair for pair in matched if BOX in pair[0] and _box_gap(*pair) > PIXELS)
    largest = max([largest, *(1 - _overlap(*pair) for pair in moved)])
    return Difference(largest, cosine, 1, int(agrees))


def _match(expected: Sequence[Item], got: Sequence[Item]) -> list[int | None]:
    """Returns each item's place in `got`, which has the same label and span, or a box over it."""
    unused = set(range(len(got)))
    indexes: dict[tuple[str, ...], dict[tuple[Any, ...], list[int]]] = {}
    places: list[int | None] = []
    for item in expected:
        keys = tuple(key for key in item if key not in (SCORE, BOX))
        if keys not in indexes:
            indexes[keys] = defaultdict(list)
            for place, other in enumerate(got):
                indexes[keys][tuple(map(other.get, keys))].append(place)
        alike = [each for each in indexes[keys][tuple(map(item.get, keys))] if each in unused]
        if BOX in item:
            overlaps = ((-_overlap(item, got[each]), each) for each in alike)
            alike = [each for overlap, each in sorted(overlaps) if -overlap >= LEAST_OVERLAP]
        places.append(alike[0] if alike else None)
        unused.difference_update(alike[:1])
    return places


def _overlap(one: Item, other: Item) -> float:
    """Each box gets a margin, or one that is a pixel wide could not move by a pixel."""
    if BOX not in other:
        return 0
    boxes = [[item[BOX][side] for side in SIDES] for item in (one, other)]
    lefts, tops, rights, bottoms = zip(*boxes, strict=True)
    shared = _area(max(lefts), max(tops), min(rights), min(bottoms))
    return shared / (_area(*boxes[0]) + _area(*boxes[1]) - shared or 1)


def _area(left: float, top: float, right: float, bottom: float) -> float:
    margins = 8 * PIXELS
    return max(right - left + margins, 0) * max(bottom - top + margins, 0)


def _box_gap(one: Item, other: Item) -> float:
    return float(max(abs(one[BOX][side] - other[BOX][side]) for side in SIDES))


def _is_tie(one: Item, other: Item, tolerance: float) -> bool:
    """Each may have moved by the tolerance. Near 0 and 1, that would tie most probabilities."""
    low, high = sorted(map(_score, (one, other)))
    room = min(high, max(1 - low, NEAREST_TO_ONE)) if 0 <= low <= high <= 1 else 1
    return high - low <= tolerance * min(2, RELATIVE_TIE * room)


def _score(item: Item) -> float:
    return float(item.get(SCORE, math.nan))


def _instead(places: Sequence[int | None], got: TaskAnswer) -> str:
    others = (item for place, item in enumerate(got.value) if place not in places)
    return next((f", and there is {_name(item)}" for item in others), "")


def _name(item: Item) -> str:
    words = [
        f"{key} {quote(value) if isinstance(value, str) else value}"
        for key, value in item.items()
        if key not in (SCORE, BOX)
    ]
    if BOX in item:
        words.append(f"{BOX} {[item[BOX][side] for side in SIDES]}")
    return f"({shorten(', '.join(words), 200)})"
