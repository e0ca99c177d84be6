"""Compares what two versions have made of one request, whether it is tensors or a task's."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from inference.codecs.exchange import Exchange
from inference.schema.answers import SPARE, TaskAnswer, compare_answers
from inference.schema.comparison import Difference, compare
from inference.schema.element_types import BY_DTYPE
from inference.tasks.task import TaskExchange


class Result(NamedTuple):
    """It holds nothing of its exchange, and so can be pickled."""

    outputs: Sequence[Any]
    answer: TaskAnswer | None  # None for tensors

    @classmethod
    def of(cls, exchange: Exchange, outputs: Sequence[Any]) -> Self:
        if not isinstance(exchange, TaskExchange):
            return cls(outputs, None)
        answers = exchange.answer(outputs), exchange.answer(outputs, SPARE)
        return cls(outputs, TaskAnswer(*answers, exchange.threshold))


def compare_results(expected: Result, got: Result) -> Difference:
    """A task's labels come from its answer, since each version has its own names for classes."""
    # An answer that is an object has the model's own outputs, by name.
    if expected.answer is None or got.answer is None or isinstance(expected.answer.value, dict):
        return compare(expected.outputs, got.outputs)
    found = compare_answers(expected.answer, got.answer)
    # Arrays have every class, where an answer has only the best few.
    if all(map(_is_tensor, [*expected.outputs, *got.outputs])):
        arrays = compare(expected.outputs, got.outputs)
        return found._replace(largest=arrays.largest, cosine=arrays.cosine)
    return found


def _is_tensor(output: Any) -> bool:
    return isinstance(output, np.ndarray) and output.dtype in BY_DTYPE
