"""Reads a JSON body that holds tensors, with no Python object for each element where it can.

A protocol describes its body once, as a function of a Reader. That runs first with the fast
reader, which only ever accepts. On any doubt or error it runs again with the plain one, and so the
result and the message never depend on which of them got there.

Both round a decimal to a float64. Where that could make it pass for an integer, the body is read
once more, with such decimals marked.

A large body is cut into pieces, and each of those is read in that way.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import simdjson

from inference.codecs.json.budget import PARSING_GROWTH, Budget, memory_of_strings
from inference.codecs.json.outline import PIECE, LargeArray, Outline, Piece
from inference.codecs.json.plain import is_encoded_twice, parse_json
from inference.codecs.json.readers import REFUSALS, FastReader, HandOver, Inexact, Reader, ReadRows
from inference.codecs.json.values import HIGHEST_RANK, Within, position, too_deep
from inference.errors import BadRequest
from inference.schema.element_types import Array, ElementType
from inference.system.memory import HOLDING
from inference.system.pacing import CODEC_STRETCH_SECONDS, paced

SMALL_BODY = 8192  # Threads take turns at decoding, so few of these are ever being read at once.
LARGEST_WHOLE = 4 * 2**20


def open_document(body: bytes) -> Document | LargeDocument:
    """Waits for the memory that reading it takes, which the request keeps until it next holds."""
    if len(body) > SMALL_BODY:
        holding = HOLDING.get()
        needed = PARSING_GROWTH * len(body)
        if len(body) > LARGEST_WHOLE or (holding and needed > holding.account.limit // 8):
            return LargeDocument(body)
        if holding:
            holding.work(needed)
    return Document(body)


class Document:
    __slots__ = ("_body", "_is_plain", "_lazy", "_offset", "_plain")

    def __init__(self, body: bytes, offset: int | None = None) -> None:
        """`offset` is where the text stands in a larger body, if it does."""
        self._body, self._offset = body, offset
        self._plain: Any = None
        self._is_plain = False
        self._lazy: Any = None
        try:
            self._lazy = simdjson.Parser().parse(body)
        except REFUSALS:
            return
        if type(self._lazy) is str and self._lazy.startswith(("{", "[")):
            with suppress(*REFUSALS):
                inner = self._lazy.encode()
                self._body, self._lazy = inner, simdjson.Parser().parse(inner)

    def read[Result](self, build: Callable[..., Result], *arguments: Any) -> Result:
        """Returns `build(reader, the top-level value, *arguments)`, which may be called again."""
        try:
            if not self._is_plain:
                reader = FastReader(self._body)
                try:
                    if self._lazy is None:
                        raise HandOver
                    result = build(reader, self._lazy, *arguments)
                    reader.confirm(self._body)
                    return result
                except HandOver, BadRequest:
                    self._lazy = None
                self._plain, self._is_plain = parse_json(self._body, False, self._offset), True
            return build(Reader(self._body), self._plain, *arguments)
        except Inexact:
            self._lazy = self._plain = None
        self._plain, self._is_plain = parse_json(self._body, True, self._offset), True
        return build(Reader(None), self._plain, *arguments)

    peek = read


class LargeDocument:
    def __init__(self, body: bytes) -> None:
        self._budget = budget = Budget(len(body), spare=PARSING_GROWTH * PIECE)
        budget.spend(0)
        self._outline = Outline(body, budget)
        if is_encoded_twice(self._outline.value):
            inner, self._outline.value = self._outline.value.encode(errors="surrogatepass"), None
            self._outline = Outline(inner, budget)

    def peek[Result](self, build: Callable[..., Result], *arguments: Any) -> Result:
        """Reads as `read` does, but leaves unchecked the arrays that `build` passes over."""
        return build(PieceReader(self._outline, self._budget), self._outline.value, *arguments)

    def read[Result](self, build: Callable[..., Result], *arguments: Any) -> Result:
        result = self.peek(build, *arguments)
        for piece in self._outline.pieces:
            if not piece.is_read:
                _open(self._outline, piece).read(lambda reader, value: reader.items(value, ""))
        return result


def _open(outline: Outline, piece: Piece) -> Document:
    return Document(outline.text_of(piece), piece.start - 1)


class PieceReader(Reader):
    """The plain reader, for an outline. It takes a LargeArray one piece at a time where it can."""

    __slots__ = ("_budget", "_filled", "_outline")

    def __init__(self, outline: Outline, budget: Budget) -> None:
        super().__init__(None)
        self._outline, self._budget = outline, budget

    def items(self, value: Any, where: str) -> list[Any]:
        if type(value) is not LargeArray:
            return super().items(value, where)
        items: list[Any] = []
        for part in value.parts:
            items += self._outline.parse(part) if type(part) is Piece else [part]
        return items

    def plain(self, value: Any) -> Any:
        if type(value) is LargeArray:
            return [self.plain(item) for item in self.items(value, "")]
        if isinstance(value, dict):
            value.update({key: self.plain(item) for key, item in value.items()})
        return value

    def array(self, value: Any, element: ElementType, where: str) -> Array:
        if type(value) is not LargeArray:
            return self.plain_array(value, element, where)
        most = value.most_values()
        self._budget.spend(most * element.dtype.itemsize)
        flat, self._filled = np.empty(most, element.dtype), 0
        shape = self._fill(flat, value, element, where, ())
        if len(shape) > HIGHEST_RANK:
            raise too_deep(where)
        return flat[: self._filled].reshape(shape)

    def _fill(
        self, flat: Array, value: LargeArray, element: ElementType, where: str, at: tuple[int, ...]
    ) -> tuple[int, ...]:
        """Appends the array's values to `flat`, and returns its shape."""
        count, first = 0, None
        for part in paced(value.parts, CODEC_STRETCH_SECONDS):
            within = Within(where, (*at, count))
            if type(part) is LargeArray:
                shape = (1, *self._fill(flat, part, element, where, within.origin))
            else:
                block = self._read_part(part, _read_array, element, within)
                if block.dtype.hasobject:
                    self._budget.spend(memory_of_strings(block))
                shape, end = block.shape, self._filled + block.size
                flat[self._filled : end], self._filled = block.ravel(), end
            if first is not None and shape[1:] != first:
                message = (
                    f"{position(within, [1], 0)}: the array is ragged; expected "
                    f"{_describe(first)} like the first"
                )
                raise BadRequest(f"{message}, got {_describe(shape[1:])}", message)
            count, first = count + shape[0], shape[1:]
        return (count, *(first or ()))

    def holds_objects(self, value: Any) -> bool:
        if type(value) is not LargeArray:
            return super().holds_objects(value)
        if value.parts and type(value.parts[0]) is Piece:
            return self._read_part(value.parts[0], Reader.holds_objects)
        return super().holds_objects(value.parts)

    def table(self, value: Any, read_rows: ReadRows) -> dict[str, Array]:
        def read(reader: Reader, rows: Any, first: int) -> tuple[dict[str, Array], list[str]]:
            return read_rows(reader, rows, first), reader.ignored

        if type(value) is not LargeArray:
            return super().table(value, read_rows)
        columns: dict[str, list[Array]] = {}
        count, ignored = 0, set[str]()
        for part in paced(value.parts, CODEC_STRETCH_SECONDS):
            found, names = self._read_part(part, read, count)
            strangers = np.array([*set(names) - ignored], object)
            for cells in (strangers, *found.values()):
                self._budget.spend(
                    memory_of_strings(cells) if cells.dtype.hasobject else cells.nbytes
                )
            ignored.update(names)
            for name, cells in found.items():
                columns.setdefault(name, []).append(cells)
            count += len(cells)
        self.ignored += sorted(ignored)
        # Freed pieces are of no use to a whole column, so for a while both take memory.
        self._budget.spend(sum(cells.nbytes for each in columns.values() for cells in each))
        return {name: np.concatenate(columns.pop(name)) for name in list(columns)}

    def _read_part[Result](
        self, part: Any, build: Callable[..., Result], *arguments: Any
    ) -> Result:
        """Gives `build` an array of the part's items."""
        if type(part) is Piece:
            return _open(self._outline, part).read(build, *arguments)
        return build(Reader(None), [self.plain(part)], *arguments)


def _read_array(reader: Reader, value: Any, element: ElementType, where: str) -> Array:
    return reader.array(value, element, where)


def _describe(shape: tuple[int, ...]) -> str:
    return f"an array of the shape {list(shape)}" if shape else "a single value"
