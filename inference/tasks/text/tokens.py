"""Tokenises texts, and groups them into runs."""

from collections.abc import Sequence
from pathlib import Path

import tokenizers

from inference.errors import BadRequest
from inference.tasks.files import read_text
from inference.tasks.text.mask_check import SAMPLE, MaskCheck

LARGEST_TOKENIZER = 256 * 2**20
# What a run costs beyond its tokens, in tokens. Padding is worth it only while it costs less.
CPU_RUN_COST, GPU_RUN_COST = 16, 1024
# On a CPU, more than this falls out of the cache, and keeps other requests waiting.
CPU_TOKENS_A_RUN, GPU_TOKENS_A_RUN = 1024, 16_384

tokenizers.set_max_threads(1)  # The workers have the CPUs between them already.


def load(path: Path) -> tokenizers.CompiledTokenizer:
    tokenizer = tokenizers.Tokenizer.from_str(read_text(path, LARGEST_TOKENIZER))
    tokenizer.padding = tokenizer.truncation = None
    return tokenizer.compile()


class Encoder:
    """Owns a loaded model's tokenizer, and what is known of its mask. Any thread may use it."""

    def __init__(self, path: Path) -> None:
        self.tokenizer = load(path)
        self._checks: dict[str, MaskCheck] = {}

    def mask_check(self, output: str) -> MaskCheck:
        if output not in self._checks:
            try:
                sample = self.tokenizer.encode(SAMPLE).ids
            except Exception:  # A vocabulary may lack these letters, and a token for the unknown.
                sample = []
            self._checks.setdefault(output, MaskCheck(sample, output))
        return self._checks[output]


def tokenize(
    tokenizer: tokenizers.CompiledTokenizer, texts: Sequence[str], most: int, truncate: bool
) -> list[list[int]]:
    cut = tokenizers.Truncation(most if truncate else most + 1)
    texts = [_enough_of(tokenizer, text, most) for text in texts]
    rows = [each.ids for each in tokenizer.encode_batch(texts, truncation=cut)]
    for at, row in enumerate(rows):
        if len(row) > most:
            raise BadRequest(
                f"input[{at}] is longer than the model's limit of {most} tokens. Shorten it, or "
                'in the API, send "truncate": true'
            )
        if not row:
            raise BadRequest(f"input[{at}] has no tokens")
    return rows


def _enough_of(tokenizer: tokenizers.CompiledTokenizer, text: str, most: int) -> str:
    """Returns a start that has far more tokens than are kept.

    The library would read all of a long text.
    """
    size = 32 * most
    while size < len(text):
        if len(tokenizer.encode(text[:size])) > 2 * most + 100:
            return text[:size]
        size *= 8
    return text


def group_by_length(
    lengths: Sequence[int], on_gpu: bool, may_pad: bool, one_row: bool
) -> list[list[int]]:
    """Returns the places of the texts in each run, the longest first."""
    run_cost, most = (
        (GPU_RUN_COST, GPU_TOKENS_A_RUN) if on_gpu else (CPU_RUN_COST, CPU_TOKENS_A_RUN)
    )
    groups: list[list[int]] = []
    width = padding = 0
    for at in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        padding += width - lengths[at]
        fits = groups and not one_row and (len(groups[-1]) + 1) * width <= most
        if fits and padding <= run_cost * may_pad:
            groups[-1].append(at)
        else:
            groups.append([at])
            width, padding = lengths[at], 0
    return groups
