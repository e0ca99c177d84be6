"""Shows, for one loaded model, that padding a text does not change what the model makes of it.

A mask among the inputs is no proof. A model may ignore it, convolve over the padding, or scale its
positions by the run's width, and perhaps only beyond some width. So each width is tried before a
text is padded from it or to it: a short text must give there what it gives with no padding.
"""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence

from inference.engine.merging import RunModel, unpad
from inference.errors import BadRequest
from inference.schema.element_types import Array
from inference.schema.synthetic_inputs import ROUNDING, same
from inference.tasks.text.template import Row

logger = logging.getLogger(__name__)

SAMPLE = "a b c d e"
SAMPLE_TOKENS = 5

# This makes a model's inputs from rows of token ids, padded to a width.
MakeInputs = Callable[[Sequence[Row], int], Mapping[str, Array]]


class MaskCheck:
    """Owns what is known about one output. It is safe from any thread: a race repeats a run."""

    def __init__(self, sample: Sequence[int], output: str) -> None:
        # The padding's own id would hide a model that averages over the padding too.
        sample = [token for token in sample if token]
        self.has_failed = not sample
        self._sample = (sample * SAMPLE_TOKENS)[:SAMPLE_TOKENS]
        self._output = output
        self._passed = {1}  # widths
        self._unpadded: dict[int, Array] = {}  # the output for the sample's first so many tokens

    def allows(self, make_inputs: MakeInputs, widths: Iterable[int], run: RunModel) -> bool:
        """Says whether texts of these lengths may be padded to the longest of them."""
        for width in sorted(set(widths) - self._passed):
            if self.has_failed:
                break
            if self._passes(make_inputs, width, run):
                self._passed.add(width)
            else:
                self.has_failed = True
                logger.warning(
                    "Padding to %d tokens changes the output %r of a model, so only texts of "
                    "equal length will share its runs",
                    width,
                    self._output,
                )
        return not self.has_failed

    def _passes(self, make_inputs: MakeInputs, width: int, run: RunModel) -> bool:
        def answer(lengths: Sequence[int], width: int) -> Array:
            rows = [Row(self._sample[:length]) for length in lengths]
            output: Array = run(make_inputs(rows, width), [self._output])[0]
            return output

        # Several lengths are tried once, as a model that pools pairs of tokens fails only for some.
        lengths = range(1, min(width, SAMPLE_TOKENS + 1))
        if any(passed > SAMPLE_TOKENS for passed in self._passed.copy()):
            lengths = lengths[-1:]
        try:
            for length in lengths:
                if length not in self._unpadded:
                    self._unpadded[length] = answer([length], length).copy()
            padded = answer(lengths, width)
        except BadRequest:
            return False
        return all(
            same(self._unpadded[length], unpad(padded[row : row + 1], length), ROUNDING)
            for row, length in enumerate(lengths)
        )
