"""A version's named columns, and the place of each in the model's inputs."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from inference.codecs.shapes import check_shape, describe_missing
from inference.errors import BadRequest, Blank
from inference.schema.element_types import Array
from inference.schema.signature import Port, Signature, Tensors
from inference.wording import plural, quote, quote_all

TABLE = "table"  # the name under which the columns are stored, beside the tasks' settings


class Block(NamedTuple):
    """Inputs of one type and shape, whose cells are converted together."""

    port: Port  # the first of them
    inputs: list[str]
    columns: list[str]  # those of the first input, then those of the second, and so on

    def split(self, cells: Array) -> Iterator[tuple[str, Array]]:
        """Takes the cells row by row, and yields each input."""
        rows, count = cells.size // len(self.columns), len(self.inputs)
        width = len(self.columns) // count
        by_input = np.ascontiguousarray(cells.reshape(rows, count, width).transpose(1, 0, 2))
        shape = (rows, width)[: len(self.port.sizes or ())]
        return zip(self.inputs, by_input.reshape(count, *shape), strict=True)


@dataclass(frozen=True)
class Table:
    """How rows with named columns become a model's inputs. Any thread may use it."""

    signature: Signature
    layout: Mapping[str, Sequence[str]]  # by input, the names of its columns in order

    @classmethod
    def of(cls, signature: Signature, stored: Mapping[str, Mapping[str, Any]]) -> Self | None:
        """`stored` is a version's settings. Returns None if its columns have no names."""
        if names := stored.get(TABLE, {}).get("columns"):
            return cls(signature, lay_out(signature, names))
        if signature.is_table:
            return cls(signature, {name: [name] for name in signature.inputs})
        return None

    @cached_property
    def columns(self) -> dict[str, Port]:
        """Describes each column as if it were an input of its own."""
        ports = self.signature.inputs
        if not self.is_renamed:
            return ports
        return {
            name: Port(name, ports[each].element, (None,))
            for each, names in self.layout.items()
            for name in names
        }

    @cached_property
    def is_renamed(self) -> bool:
        """Says whether the columns are something other than the model's own inputs."""
        is_same = all(list(names) == [each] for each, names in self.layout.items())
        return not (is_same and self.signature.is_table)

    @cached_property
    def blocks(self) -> list[Block]:
        blocks: dict[object, Block] = {}
        for each, names in self.layout.items():
            port = self.signature.inputs[each]
            block = blocks.setdefault((port.element, port.sizes), Block(port, [], []))
            block.inputs.append(each)
            block.columns.extend(names)
        return list(blocks.values())

    def require(self, sent: Collection[str], where: str) -> None:
        """Raises BadRequest unless every column is among the names that were sent."""
        present = set(sent)
        if not self.columns.keys() <= present:
            missing = describe_missing("column", present, Signature(self.columns, {}), sent)
            raise BadRequest(f"{where}: missing {missing}")

    def feeds(self, cells: Mapping[str, Array]) -> dict[str, Array]:
        """Returns the inputs. Each column must have one axis, and its element's type."""
        tensors = {}
        for each, names in self.layout.items():
            if len(names) == 1:
                is_matrix = len(self.signature.inputs[each].sizes or ()) == 2
                tensors[each] = cells[names[0]].reshape((-1, 1) if is_matrix else -1)
            else:
                # Writing whole columns and then transposing is quicker than scattering each one.
                tensors[each] = np.ascontiguousarray(np.array([cells[name] for name in names]).T)
        return self.checked(tensors)

    def checked(self, tensors: dict[str, Array]) -> dict[str, Array]:
        for block in self.blocks:
            check_shape(tensors[block.port.name].shape, block.port)
        return tensors

    def cells(self, tensors: Tensors) -> dict[str, Array]:
        """Is the reverse of `feeds`."""
        cells: dict[str, Array] = {}
        for each, names in self.layout.items():
            by_column = np.asarray(tensors[each]).reshape(-1, len(names)).T
            cells.update(zip(names, by_column, strict=True))
        return cells

    def naming(self, error: Blank) -> Blank:
        """Returns the same refusal, with the columns' names in place of their positions."""
        if not self.is_renamed or not error.columns.keys() <= self.layout.keys():
            return error
        names = [self.layout[each][at] for each, places in error.columns.items() for at in places]
        places = f"{plural('column', len(names))} {quote_all(names)}"
        return Blank.at(error.row, error.columns, places)


def column_inputs(signature: Signature) -> list[Port]:
    """Returns the inputs that columns would fill, or none if the model cannot take rows."""
    ports = [port for port in signature.inputs.values() if port.required]
    widths = [_width(port) for port in ports]
    # The names can settle the width of one matrix, but not how to share them among several.
    return ports if all(widths) and (len(ports) == 1 or -1 not in widths) else []


def _width(port: Port) -> int:
    """Returns the number of its columns, -1 if that is free, and 0 if it does not hold rows."""
    if port.container != "tensor" or not port.sizes or port.sizes[0] not in (-1, 1):
        return 0
    return {1: 1, 2: port.sizes[-1]}.get(len(port.sizes), 0)


def lay_out(signature: Signature, names: Sequence[str]) -> dict[str, Sequence[str]]:
    """Shares the names among the inputs, in order. Raises BadRequest if they do not fit."""
    ports = column_inputs(signature)
    inputs = ", ".join(
        f"{quote(port.name)} is {port.describe()}" for port in [*signature.inputs.values()][:5]
    )
    if not ports:
        raise BadRequest(f"each input must have the shape [N] or [N, columns], and {inputs}")
    widths = [len(names) if _width(port) < 0 else _width(port) for port in ports]
    if sum(widths) != len(names):
        raise BadRequest(
            f"the model has {sum(widths)} {plural('column', sum(widths))} ({inputs}), and the "
            f"names are for {len(names)}"
        )
    layout: dict[str, Sequence[str]] = {}
    start = 0
    for port, width in zip(ports, widths, strict=True):
        layout[port.name], start = names[start : start + width], start + width
    for each, own in layout.items():
        if misplaced := [name for name in own if name != each and name in layout]:
            raise BadRequest(
                f"{quote(misplaced[0])} is one input's name, and would be a column of "
                f"{quote(each)}; give the names in the order of the inputs: {quote_all(layout)}"
            )
    return layout


def column_breaks(old: Table | None, new: Table | None) -> Iterator[str]:
    """Says how the callers of one version's columns would fare with another's."""
    if old is None or not (old.is_renamed or (new and new.is_renamed)):
        return  # The inputs say it all.
    if new is None:
        yield f"its columns have no names, and were {quote_all(old.columns)}"
        return
    gone = [name for name in old.columns if name not in new.columns]
    added = [name for name in new.columns if name not in old.columns]
    yield from (f"column {quote(name)} is gone" for name in gone)
    yield from (f"column {quote(name)} is now required" for name in added)
    if gone or added:
        return
    # Those who send the matrix itself would get wrong answers, and no error.
    before, after = _places(old), _places(new)
    for name, place in before.items():
        if after[name] != place:
            yield f"column {quote(name)} was {place}, and is now {after[name]}"


def _places(table: Table) -> dict[str, str]:
    return {
        name: f"at {at} in input {quote(each)}"
        for each, names in table.layout.items()
        for at, name in enumerate(names)
    }
