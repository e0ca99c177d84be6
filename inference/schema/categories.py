"""The values that a model looks a column's cells up among, as a one-hot encoder does."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from inference.schema.element_types import Array

# By input, with an item for each of its columns. An input that has no categories is left out.
type InputCategories = Mapping[str, Sequence[Categories | None]]


@dataclass(frozen=True)
class Categories:
    values: Sequence[Any]  # texts or integers; of a great many, only the first
    # Whether `respell` is known to change no cell that is one of the model's categories.
    may_respell: bool = False

    @classmethod
    def of(cls, every: Sequence[Any], kept: Sequence[Any]) -> Self:
        are_texts = all(isinstance(each, str) for each in every)
        is_whole = len(kept) == len(every)
        return cls(kept, are_texts and (is_whole or all(each == _plain(each) for each in every)))

    @classmethod
    def merged(cls, uses: Sequence[Categories]) -> Self:
        """Those that suit the most uses of one column come first."""
        counts = Counter(value for each in uses for value in each.values)
        values = [value for value, _ in counts.most_common()]
        return cls(values, all(each.may_respell for each in uses))

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {_plain(each): each for each in self.values} | {each: each for each in self.values}

    def respell(self, cells: Array) -> Array:
        """Gives each text its category's spaces round it, and its way of writing accents."""
        if not self.may_respell:
            return cells
        known, texts = self._spellings, cells.tolist()
        right = {
            text: known.get(text) or known.get(_plain(text), _plain(text)) for text in set(texts)
        }
        if all(text == spelling for text, spelling in right.items()):
            return cells
        return np.array([right[text] for text in texts], object)


def _plain(text: str) -> str:
    """macOS may write a letter and its accent as two characters."""
    return unicodedata.normalize("NFC", text.strip())


def by_input(
    uses: Iterable[tuple[str, Sequence[Categories | None]]],
) -> dict[str, list[Categories | None]]:
    """Merges what is known of each use of an input."""
    found: dict[str, list[Sequence[Categories | None]]] = {}
    for name, columns in uses:
        found.setdefault(name, []).append(columns)
    return {
        name: [
            Categories.merged(known) if (known := list(filter(None, column))) else None
            for column in zip(*each, strict=False)
        ]
        for name, each in found.items()
    }
