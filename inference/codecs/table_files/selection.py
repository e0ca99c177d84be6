"""Finds the columns that are wanted among those that a file has."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from inference.errors import BadRequest, MissingColumns
from inference.wording import LONGEST_LIST, nearest, plural, quote, quote_all

TEXT = "text"  # the column that a model for texts reads


@dataclass(frozen=True)
class Wanted:
    """What is to be read from a file."""

    columns: Mapping[str, str]  # the model's, each with the name of its element type
    keep: Sequence[str] | None = ()  # to be copied to the output, or None for all
    is_text: bool = False  # whether the columns are texts for a task
    column: str | None = None  # the file's name for TEXT
    decimal: str | None = None  # "point" or "comma", if the user has said which
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, "point", "comma"):
            raise BadRequest(f"`decimal` must be point or comma, got {quote(self.decimal or '')}")
        if self.column and not self.is_text:
            raise BadRequest("`column` is for a model that takes texts, and this one takes a table")

    @property
    def takes_any_name(self) -> bool:
        """Says whether one column of texts is wanted, and the user has not said which."""
        return self.is_text and list(self.columns) == [TEXT] and not self.column

    def name_in_file(self, column: str) -> str:
        return self.column if self.column and column == TEXT else column


@dataclass(frozen=True)
class Selection:
    """Places among a file's columns."""

    names: Sequence[str]  # of all of them
    inputs: Mapping[str, int]  # by the model's name for each
    kept: Mapping[int, str]  # each with its name in the output

    @property
    def used(self) -> list[int]:
        return sorted({*self.inputs.values(), *self.kept})

    @property
    def ignored(self) -> list[str]:
        used = set(self.used)
        return [name for at, name in enumerate(self.names) if name and at not in used]


def fold(name: str) -> str:
    """Makes `Account Age` equal to `account_age`, to which skl2onnx renames such a column."""
    return re.sub(r"\W", "_", _plain(name))


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip().strip('"').casefold()


def _has_same_symbols(name: str, other: str) -> bool:
    """Takes names that fold alike. `change %` is not `change $`, though `change__` is either."""
    pairs = zip(_plain(name), _plain(other), strict=True)
    return all(a == b or "_" in (a, b) or re.fullmatch(r"[\s.-]+", a + b) for a, b in pairs)


def select(names: Sequence[str], wanted: Wanted) -> Selection:
    """A column with just the name comes before one that differs in its case or punctuation."""
    asked = {wanted.name_in_file(name) for name in wanted.columns}
    exact = _places(names)
    is_exact = exact.keys() >= {*asked, *(wanted.keep or ())}
    folded = {} if is_exact else _places(map(fold, names))

    def find(name: str, is_input: bool) -> int | None:
        places = exact.get(name) or [
            at
            for at in folded.get(fold(name), ())
            if _has_same_symbols(name, names[at]) and not (is_input and names[at] in asked)
        ]
        if len(places) > 1:
            spellings = quote_all(names[at] for at in places)
            raise BadRequest(f"the file has the column {quote(name)} more than once: {spellings}")
        return places[0] if places else None

    kept = {name: find(name, is_input=False) for name in wanted.keep or ()}
    inputs = {name: find(wanted.name_in_file(name), is_input=True) for name in wanted.columns}
    if wanted.takes_any_name and inputs[TEXT] is None:
        others = [at for at, name in enumerate(names) if name and at not in kept.values()]
        if len(others) != 1:
            raise _lacking([TEXT], "", names, ()).adding(
                "Say which has the texts, with --column or ?column="
            )
        inputs[TEXT] = others[0]
    found = {name: at for name, at in inputs.items() if at is not None}
    if missing := [wanted.name_in_file(name) for name in inputs if name not in found]:
        raise _lacking(missing, "", names, list(found.values()))
    if missing := [name for name, at in kept.items() if at is None]:
        raise _lacking(missing, " to keep", names, ())
    _check_distinct(found, names)
    if wanted.keep is None:
        return Selection(names, found, dict(enumerate(names)))
    return Selection(names, found, {at: name for name, at in kept.items() if at is not None})


def _places(names: Iterable[str]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        places.setdefault(name, []).append(at)
    return places


def _check_distinct(inputs: Mapping[str, int], names: Sequence[str]) -> None:
    takers: dict[int, str] = {}
    for name, at in inputs.items():
        if (other := takers.setdefault(at, name)) != name:
            raise BadRequest(
                f"the file's column {quote(names[at])} could be {quote(other)} or {quote(name)}"
            )


def _lacking(
    missing: Sequence[str], purpose: str, names: Sequence[str], taken: Sequence[int]
) -> BadRequest:
    spare = [name for at, name in enumerate(islice(names, 1000)) if at not in taken]
    start = f"missing {plural('column', len(missing))}{purpose}"
    described = [
        quote(name) + (f" (the file has {quote(near)})" if (near := nearest(name, spare)) else "")
        for name in missing[:LONGEST_LIST]
    ]
    message = f"{start}: {', '.join(described)}{', ...' if len(missing) > LONGEST_LIST else ''}"
    if not taken:
        message += f". Its header has {quote_all(names) or 'no names'}"
    # What was taken for a header may be a row of values.
    kind = BadRequest if purpose else MissingColumns
    return kind(message, f"{start}: {quote_all(missing)}")
