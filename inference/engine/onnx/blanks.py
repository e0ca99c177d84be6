"""Refuses a run whose prediction would come from a blank (null or NaN), or its label from NaN."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from inference.errors import BadRequest, Blank
from inference.schema.element_types import Array
from inference.schema.signature import BlankRules, Port, Signature, Tensors
from inference.wording import LONGEST_LIST, plural, quote, quote_all

Run = Callable[[Tensors, Sequence[str], Any], list[Any]]

# Python's sum finds a NaN soonest in a tiny array, and a dot product in a small one. For a large
# one, BLAS would start threads.
TINY_ARRAY, SMALL_ARRAY = 24, 8192
WORTH_JOINING = 6  # inputs


class BlankCheck:
    """Checks one model's runs, before and after. Safe from any thread."""

    def __init__(self, signature: Signature, rules: BlankRules) -> None:
        self._signature, self._rules = signature, rules
        floats = [port for port in signature.inputs.values() if port.element.kind == "float"]
        self._floats = [port.name for port in floats]
        can_join = signature.is_table and not any(port.element.is_low_precision for port in floats)
        self._joins = can_join and len(floats) >= WORTH_JOINING
        self._scores = {label: names[0] for label, names in rules.scores.items() if names}

    def run(self, run: Run, tensors: Tensors, names: Sequence[str], options: Any) -> list[Any]:
        if self._joins:
            columns: list[Any] = [tensors[name] for name in self._floats]
            if _has_nan(np.concatenate(columns, axis=None)):
                return self._run_with_blanks(run, tensors, names, options)
        else:
            for name in self._floats:
                if _has_nan(tensors.get(name)):
                    return self._run_with_blanks(run, tensors, names, options)
        if not self._scores:
            return run(tensors, names, options)
        fetched = names if len(names) == len(self._signature.outputs) else self._with_scores(names)
        outputs = run(tensors, fetched, options)
        self._check_labels(fetched, outputs)
        return outputs if fetched is names else outputs[: len(names)]

    def _with_scores(self, names: Sequence[str]) -> list[str]:
        """Adds each label's scores, unless they are too large to copy unasked, like a mask's."""
        scores = (self._scores[name] for name in names if name in self._scores)
        small = (name for name in scores if len(self._signature.outputs[name].sizes or ()) <= 2)
        return list(dict.fromkeys((*names, *small)))

    def _check_labels(self, names: Sequence[str], outputs: Sequence[Any]) -> None:
        for label, scores in self._scores.items():
            if label in names and scores in names and _has_nan(outputs[names.index(scores)]):
                row = _nan_cells(outputs[names.index(scores)]).any(axis=1).argmax()
                raise BadRequest(
                    f"row {row}: the model's scores ({quote(scores)}) are NaN, so its label would "
                    "mean nothing. Look for a value that is infinite, or outside what it can take"
                )

    def _run_with_blanks(
        self, run: Run, tensors: Tensors, names: Sequence[str], options: Any
    ) -> list[Any]:
        blanks = {
            name: _blank_cells(tensors[name], self._signature.inputs[name])
            for name in self._floats
            if _has_nan(tensors.get(name))
        }
        self._check_needed(blanks)
        fetched = self._with_scores(names)
        outputs = run(tensors, fetched, options)
        for name, output in zip(fetched, outputs, strict=True):
            if name in self._rules.predictions and _has_nan(output):
                self._check_prediction(output, blanks)
        self._check_labels(fetched, outputs)
        return outputs[: len(names)]

    def _check_needed(self, blanks: Mapping[str, Array]) -> None:
        lacking = {}
        for name, columns in self._rules.needed.items():
            if name in blanks:
                lacking[name] = cells = blanks[name]
                if columns is not None:
                    lacking[name] = cells & np.isin(np.arange(cells.shape[1]), columns)
        if rows := _rows_with_any(lacking.values()):
            raise self._refusal(rows[0], lacking)

    def _check_prediction(self, output: Any, blanks: Mapping[str, Array]) -> None:
        """Refuses a row with a blank if the output has nothing but NaN for it."""
        is_nan = np.asarray(_nan_cells(output).all(axis=1))
        is_aligned = all(len(cells) == len(is_nan) for cells in blanks.values())
        for row in _rows_with_any(blanks.values()):
            if is_nan[row] if is_aligned else is_nan.all():
                raise self._refusal(row, blanks)

    def _refusal(self, row: int, blanks: Mapping[str, Array]) -> BadRequest:
        cells = {name: each[row] for name, each in blanks.items() if each[row : row + 1].any()}
        if self._signature.is_table:
            places = f"{plural('column', len(cells))} {quote_all(cells)}"
        else:
            ports = self._signature.inputs
            places = "; ".join(_place(ports[name], each) for name, each in cells.items())
        columns = {name: np.flatnonzero(each).tolist() for name, each in cells.items()}
        return Blank.at(row, columns, places)


def _place(port: Port, is_blank: Array) -> str:
    if len(is_blank) == 1 or len(port.sizes or ()) > 2 or port.container != "tensor":
        return port.label
    columns = np.flatnonzero(is_blank).tolist()
    listed = ", ".join(map(str, columns[:LONGEST_LIST]))
    more = ", ..." if len(columns) > LONGEST_LIST else ""
    return f"{port.label}, {plural('column', len(columns))} {listed}{more}"


def _has_nan(value: Any) -> bool:
    """Takes a tensor, a map or a sequence of floats, or an optional one that is absent."""
    if type(value) is np.ndarray:
        if value.size < TINY_ARRAY:
            total = sum(value.ravel().tolist())
        elif value.dtype.char in "fd":
            total = np.vdot(value, value) if value.size < SMALL_ARRAY else value.max()
        else:
            total = math.nan
        # Opposite infinities also add up to NaN, so a total only rules it out.
        return total != total and bool(np.isnan(value).any())
    if type(value) is dict:
        return any(map(math.isnan, value.values()))
    if value and type(value[0]) is dict:
        total = sum(chain.from_iterable(map(dict.values, value)))
        return total != total and any(map(_has_nan, value))
    return any(map(_has_nan, value or ()))


def _nan_cells(value: Any) -> Array:
    """Returns where a value that has a NaN has it, by row and column. A map counts as one cell."""
    if isinstance(value, np.ndarray):
        return np.asarray(np.isnan(value)).reshape(len(value) if value.ndim else 1, -1)
    return np.array([[_has_nan(row)] for row in (value if isinstance(value, list) else [value])])


def _blank_cells(value: Any, port: Port) -> Array:
    is_one_row = len(port.sizes or ()) == 1 and not port.has_batch_axis
    return _nan_cells(value).reshape(1, -1) if is_one_row else _nan_cells(value)


def _rows_with_any(blanks: Iterable[Array]) -> list[int]:
    return sorted({row for cells in blanks for row in np.flatnonzero(cells.any(axis=1)).tolist()})
