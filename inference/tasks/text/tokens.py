"""Tokenises texts, and groups them into runs."""

import sys
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal

import tokenizers

from inference.errors import EmptyInput, TooManyTokens
from inference.system import memory
from inference.tasks.files import read_text
from inference.tasks.text.mask_check import SAMPLE, MaskCheck
from inference.tasks.text.offsets import Locator, Span
from inference.tasks.text.template import Row, Template

LARGEST_TOKENIZER = 256 * 2**20
# To tokenise a character. Beyond ASCII, a normaliser may spell one out as eighteen.
BYTES_FOR_ASCII, BYTES_FOR_ANY = 32, 384
# What a run costs beyond its tokens, in tokens. Padding is worth it only while it costs less.
CPU_RUN_COST, GPU_RUN_COST = 16, 1024
# On a CPU, more than this falls out of the cache, and keeps other requests waiting.
CPU_TOKENS_A_RUN, GPU_TOKENS_A_RUN = 1024, 16_384

tokenizers.set_max_threads(1)  # The workers have the CPUs between them already.


type Item = str | tuple[str, str]  # a text, or a pair of them
type Side = Literal["left", "right"]  # the end from which a long text is cut


class Encoder:
    """Owns a loaded model's tokenizer, and what is known of its mask. Any thread may use it."""

    def __init__(self, path: Path) -> None:
        editable = tokenizers.Tokenizer.from_str(read_text(path, LARGEST_TOKENIZER))
        editable.padding = editable.truncation = None
        self.tokenizer = editable.compile()
        self.template = Template(editable.post_processor)
        self._path = path
        self._checks: dict[str, MaskCheck] = {}

    @cached_property
    def locator(self) -> Locator:
        return Locator(self.tokenizer, read_text(self._path, LARGEST_TOKENIZER))

    def locate(self, text: str) -> tuple[list[int], list[Span]]:
        """Returns a text's ids, with no special tokens added, and each one's characters."""
        ids = self.tokenizer.encode(text, add_special_tokens=False).ids
        return ids, self.locator.spans(text, ids)

    def mask_check(self, output: str) -> MaskCheck:
        if output not in self._checks:
            try:
                sample = self.tokenizer.encode(SAMPLE).ids
            except Exception:  # A vocabulary may lack these letters, and a token for the unknown.
                sample = []
            self._checks.setdefault(output, MaskCheck(sample, output))
        return self._checks[output]


def tokenize(
    encoder: Encoder,
    items: Sequence[Item],
    most: int,
    truncate: bool,
    side: Side = "right",
    where: str = "input[{}]",
    most_of_second: int | None = None,
) -> list[Row]:
    """`where` names an item, with {} for its number. A second text may have its own limit."""
    # A query is tokenised once, however many documents it is paired with.
    texts = dict.fromkeys(text for item in items for text in texts_of(item))
    enough = [_enough_of(encoder.tokenizer, text, most, side) for text in texts]
    cut = tokenizers.Truncation(most + 1, direction=side)
    with memory.working(max(map(_memory_to_tokenize, enough), default=0)):
        encoded = encoder.tokenizer.encode_batch(enough, add_special_tokens=False, truncation=cut)
    ids = {text: each.ids for text, each in zip(texts, encoded, strict=True)}
    template, rows, counts = encoder.template, [], dict[str, int]()

    def count(text: str) -> int:
        if text not in counts:
            counts[text] = _count_tokens(encoder.tokenizer, text)
        return counts[text]

    for at, item in enumerate(items):
        parts = [ids[text] for text in texts_of(item)]
        if most_of_second and len(parts) == 2:
            parts[1] = _cut(parts[1], most_of_second, side)
        room = most - template.added[len(parts)]
        if sum(map(len, parts)) > room:
            if not truncate or room < len(parts):
                raise TooManyTokens(
                    f"{where.format(at)} is longer than the model's limit of {most} tokens. "
                    'Shorten it, or in the API, send "truncate": true'
                )
            lengths = list(map(len, parts))
            # Of two long texts, the longer gets an odd token, and only their starts have been read.
            if len(parts) == 2 and room % 2 and min(lengths) > most:
                lengths = [count(item[0]), min(count(item[1]), most_of_second or sys.maxsize)]
            sizes = _share(lengths, room)
            parts = [_cut(part, size, side) for part, size in zip(parts, sizes, strict=True)]
        rows.append(template.row(*parts))
        if not rows[-1].ids:
            raise EmptyInput(f"{where.format(at)} has no tokens")
    return rows


def texts_of(item: Item) -> Sequence[str]:
    return (item,) if isinstance(item, str) else item


def _memory_to_tokenize(text: str) -> int:
    return len(text) * (BYTES_FOR_ASCII if text.isascii() else BYTES_FOR_ANY)


def _count_tokens(tokenizer: tokenizers.CompiledTokenizer, text: str) -> int:
    with memory.working(_memory_to_tokenize(text)):
        return len(tokenizer.encode(text, add_special_tokens=False))


def _cut(ids: list[int], size: int, side: Side) -> list[int]:
    return ids[:size] if side == "right" else ids[max(len(ids) - size, 0) :]


def _share(lengths: Sequence[int], room: int) -> list[int]:
    """Divides the room as transformers' `longest_first` does: the shorter text gets up to half."""
    if len(lengths) == 1:
        return [room]
    shorter = min(*lengths, room // 2)
    return [shorter, room - shorter] if lengths[0] <= lengths[1] else [room - shorter, shorter]


def _enough_of(tokenizer: tokenizers.CompiledTokenizer, text: str, most: int, side: Side) -> str:
    """Returns the end that is kept, with far more tokens than are kept of it.

    The library would read all of a long text.
    """
    size = 32 * most
    while size < len(text):
        part = text[:size] if side == "right" else text[-size:]
        if _count_tokens(tokenizer, part) > 2 * most + 100:
            return part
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
