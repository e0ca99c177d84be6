"""The plain reader of a parsed document, and the fast one, which makes no object for a number."""

from collections.abc import Callable, Container, Iterable
from itertools import chain
from typing import Any

import numpy as np
import simdjson

from inference.codecs.json.casts import OutOfRange, cast_floats, cast_integers
from inference.codecs.json.outline import LargeArray
from inference.codecs.json.plain import SEND_RECORDS, Members, may_have_rounded
from inference.codecs.json.strings import read_packed
from inference.codecs.json.values import HIGHEST_RANK, to_array
from inference.errors import BadRequest
from inference.schema.element_types import Array, ElementType
from inference.schema.option_kinds import refusal
from inference.schema.packed_strings import PackedStrings
from inference.wording import quote

# Given a reader, some rows of a table and the number of the first, it returns their columns.
ReadRows = Callable[["Reader", Any, int], dict[str, Array]]

# simdjson finds a key by scanning, and stops counting an array's items here.
MOST_KEYS = 4096
SATURATED_LENGTH = 2**24 - 1
WORTH_NUMPY = 4096
# What pysimdjson raises for a document or value that it cannot take.
REFUSALS = (ValueError, TypeError, RuntimeError)
# As any reader may meet them.
ARRAYS = (list, simdjson.Array, LargeArray)
OBJECTS = (dict, simdjson.Object)


class Inexact(Exception):
    """A float that is wanted as an integer may not have been written as a whole number."""


class Reader:
    """One reading of a document. `ignored` gathers the names in it that have no effect."""

    __slots__ = ("_unchecked", "ignored")

    def __init__(self, body: bytes | None) -> None:
        """`body` is the text, or None if its rounded decimals have been marked."""
        self._unchecked = body
        self.ignored: list[str] = []

    def members(self, value: Any, where: str, used: Container[str] | None = None) -> dict[str, Any]:
        """Returns an object's members.

        Those that are `used` (by default, all) may appear only once.
        """
        if not isinstance(value, dict):
            raise refusal(where, "an object", value)
        if isinstance(value, Members):
            for key in sorted(value.repeated):
                if used is None or key in used:
                    raise BadRequest(
                        f"{where}: {quote(key)} is given more than once",
                        f"{where}: a key is given more than once",
                    )
        return value

    def ignore_others(self, names: Iterable[str], used: Container[str], prefix: str = "") -> None:
        self.ignored += [prefix + name for name in names if name not in used]

    def items(self, value: Any, where: str) -> list[Any]:
        if not isinstance(value, list):
            raise refusal(where, "an array", value)
        return value

    def array(self, value: Any, element: ElementType, where: str) -> Array:
        return self.plain_array(value, element, where)

    def strings(self, value: Any, element: ElementType, where: str) -> Array | PackedStrings:
        """Is like `array`, for a model's input that is a tensor of strings."""
        return self.array(value, element, where)

    def plain_array(self, value: Any, element: ElementType, where: str) -> Array:
        """Converts a part of the document that is ordinary Python values already."""
        return to_array(value, element, where, self._check_decimals)

    def _check_decimals(self) -> None:
        body, self._unchecked = self._unchecked, None
        if body and may_have_rounded(body):
            raise Inexact

    def plain(self, value: Any) -> Any:
        """Returns ordinary Python values, for a part in which a repeated key would not matter."""
        return value

    def records(self, value: Any, where: str, first: int = 0) -> list[Any]:
        """Returns an array of objects, as ordinary Python values."""
        rows = self.items(value, where)
        if not set(map(type, rows)) <= {dict}:
            for at, row in enumerate(rows, first):
                if type(row) is list:
                    raise BadRequest(f"row {at} has no column names; {SEND_RECORDS}")
                self.members(row, f"row {at}")
        return rows

    def holds_objects(self, value: Any) -> bool:
        """Says whether an array's first item is an object."""
        return len(value) > 0 and isinstance(value[0], OBJECTS)

    def table(self, value: Any, read_rows: ReadRows) -> dict[str, Array]:
        """Returns the columns of an array of rows, which may be read some rows at a time."""
        return read_rows(self, value, 0)


class HandOver(Exception):
    pass


class FastReader(Reader):
    """Each array of the document may be passed to it only once: it keeps count of them."""

    __slots__ = ("_arrays", "_buffered")

    def __init__(self, body: bytes) -> None:
        self._unchecked = body
        self.ignored = []
        self._arrays = 0
        self._buffered: list[tuple[simdjson.Array, int]] = []

    @property
    def size(self) -> int:
        """Is the length of the document's text, until its decimals have been checked."""
        return len(self._unchecked or b"")

    def members(self, value: Any, where: str, used: Container[str] | None = None) -> dict[str, Any]:
        if type(value) is not simdjson.Object or len(value) > MOST_KEYS:
            raise HandOver
        keys = list(value)
        if "\0" in "".join(keys):  # A lookup would end the key there, and find another member.
            raise HandOver
        members = {}
        for key in keys:  # A comprehension would cost a call, which shows on the smallest bodies.
            members[key] = value[key]
        if len(members) != len(keys):
            raise HandOver
        return members

    def items(self, value: Any, where: str) -> list[Any]:
        if type(value) is not simdjson.Array:
            raise HandOver
        self._arrays += 1
        return list(value)

    def array(self, value: Any, element: ElementType, where: str) -> Array:
        if type(value) is not simdjson.Array:
            return self.plain_array(value, element, where)
        if element.kind != "string":
            try:
                return self._numbers(value, element)
            except (*REFUSALS, OutOfRange):
                pass
        return self.plain_array(value.as_list(), element, where)

    def strings(self, value: Any, element: ElementType, where: str) -> Array | PackedStrings:
        packed = read_packed(value) if type(value) is simdjson.Array else None
        return self.array(value, element, where) if packed is None else packed

    def _numbers(self, value: simdjson.Array, element: ElementType) -> Array:
        if element.kind == "float":
            flat = cast_floats(np.frombuffer(value.as_buffer(of_type="d")), element)
        elif element.kind == "boolean":
            flat = _booleans(value.mini)
        elif element.name == "uint64":
            flat = np.frombuffer(value.as_buffer(of_type="u"), np.uint64)
        else:
            flat = cast_integers(np.frombuffer(value.as_buffer(of_type="i"), np.int64), element)
        # `as_buffer` flattens whatever it finds, so the shape is checked level by level.
        shape, arrays, count = [len(value)], 1, 1
        level: Iterable[Any] = (value,)
        first = value[0] if shape[0] else None
        while type(first) is simdjson.Array:
            count *= shape[-1]
            arrays += count
            shape.append(len(first))
            outer, first = first, first[0] if shape[-1] else None
            if len(shape) > HIGHEST_RANK:
                raise HandOver
            if count > 1:
                level = chain.from_iterable(level)
                if type(first) is simdjson.Array:
                    level = list(level)  # The innermost arrays, which are the most, are not kept.
                if len(set(map(len, level))) > 1:
                    raise HandOver
            else:
                level = (outer,)
        if shape == [SATURATED_LENGTH]:
            shape = [flat.size]
        elif flat.size >= SATURATED_LENGTH and SATURATED_LENGTH in shape:
            raise HandOver
        shaped = flat if shape == [flat.size] else flat.reshape(shape)
        self._arrays += arrays
        self._buffered.append((value, arrays))
        return shaped

    def plain(self, value: Any) -> Any:
        if type(value) is simdjson.Array:
            return value.as_list()
        return value.as_dict() if type(value) is simdjson.Object else value

    def records(self, value: Any, where: str, first: int = 0) -> list[Any]:
        if type(value) is not simdjson.Array:
            raise HandOver
        rows: list[Any] = value.as_list()
        if not set(map(type, rows)) <= {dict} or sum(map(len, rows)) != sum(map(len, value)):  # type: ignore[arg-type]
            raise HandOver
        return rows

    def plain_members(self, value: Any) -> dict[str, Any]:
        if type(value) is not simdjson.Object:
            raise HandOver
        members = value.as_dict()
        if len(members) != len(value):
            raise HandOver
        return members

    def confirm(self, body: bytes) -> None:
        """Lengths alone miss [[1,[2]],[3,4]]. It has one bracket more than its shape explains."""
        if self._buffered and _brackets(body) != self._arrays:
            # Some other part of the body has brackets, so each tensor is counted on its own.
            for value, arrays in self._buffered:
                if _brackets(value.mini) != arrays:
                    raise HandOver


def _booleans(text: bytes) -> Array:
    """Takes an array's text with no spaces. Raises TypeError unless all its values are booleans."""
    cells = np.frombuffer(text, np.uint8)
    is_initial = cells == ord("t")
    is_initial |= cells == ord("f")
    initials = cells.compress(is_initial)
    # Outside a string, nothing else has either letter.
    if b'"' in text or initials.size != np.count_nonzero(cells == ord(",")) + 1:
        raise TypeError
    return np.asarray(initials == ord("t"))


def _brackets(text: bytes) -> int:
    if len(text) < WORTH_NUMPY:
        return text.count(b"[")
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("[")))
