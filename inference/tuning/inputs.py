"""The user's inputs, each of which is one request, and their split for calibration."""

import hashlib
import io
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from inference.codecs.exchange import Exchange, Target
from inference.codecs.json.writer import dumps
from inference.codecs.sessions import SessionsExchange
from inference.errors import BadRequest, TooLarge, blaming
from inference.tasks.table import TASKS
from inference.tasks.text.task import TEXT
from inference.wording import quote, size_text

TENSORS = "tensors"
MOST_INPUTS = 1000
MOST_BYTES = 256 * 2**20
MOST_FOR_CALIBRATION = 64  # More take longer, and hardly move the ranges.
ARCHIVE_ENDINGS = (".zip", ".tar", ".gz", ".tgz")


class Input(NamedTuple):
    name: str  # tells the user which one is meant, and quotes none of its values
    kind: str  # TENSORS, or the name of a task
    body: bytes

    def decode(self, target: Target) -> Exchange:
        if self.kind == TENSORS:
            return SessionsExchange(target.signature, self.body)
        if self.kind == TEXT.name:  # Among typical texts, a few are usually too long.
            return TEXT.decode(target, {"input": [self.body.decode()], "truncate": True})
        return TASKS[self.kind].try_out(target, self.body)


class Split(NamedTuple):
    calibration: Sequence[Input]
    measured: Sequence[Input]  # Every trial's figures come from these.


def read_file(name: str, content: bytes) -> Iterator[Input]:
    """A file is a photo, lines of text (.txt), lines of JSON (.jsonl), or else one JSON body."""
    ending = PurePosixPath(name).suffix.lower()
    if ending == ".txt":
        yield from read_lines(quote(name), TEXT.name, content)
    elif ending == ".jsonl":
        yield from read_lines(quote(name), TENSORS, content)
    elif ending in ARCHIVE_ENDINGS:
        raise BadRequest(f"{quote(name)} is an archive; give the files that it holds")
    else:
        takers = (task for task in reversed([*TASKS.values()]) if task.file_input)
        kinds = (task.name for task in takers if task.file_input.start.match(content))  # type: ignore[union-attr]
        yield Input(quote(name), next(kinds, TENSORS), content)


def read_lines(name: str, kind: str, content: bytes) -> Iterator[Input]:
    """Yields an input for each line that is not blank."""
    if b"\0" in content:  # English in UTF-16 would otherwise pass for UTF-8.
        raise BadRequest(f"{name} has NUL characters, as UTF-16 does; save it as UTF-8 with none")
    try:
        # With `split`, a file of nothing but line ends would fill the memory.
        for number, line in enumerate(io.TextIOWrapper(io.BytesIO(content), "utf-8-sig"), 1):
            if text := line.strip():
                yield Input(f"{name}, line {number}", kind, text.encode())
    except UnicodeDecodeError:
        raise BadRequest(f"{name} is not UTF-8; save it as UTF-8") from None


def check_inputs(inputs: Iterable[Input], target: Target) -> list[Input]:
    """Refuses what the version cannot take, as far as that shows without running it.

    Each input is returned once, since a copy would let calibration see what is measured.
    """
    distinct: dict[tuple[str, bytes], Input] = {}
    size = 0
    for count, each in enumerate(inputs, 1):
        if count > MOST_INPUTS:
            raise TooLarge(f"give at most {MOST_INPUTS} inputs, counting the model's examples")
        with blaming(each.name):
            exchange = each.decode(target)
        if isinstance(exchange, SessionsExchange):
            each = each._replace(body=dumps(dict(sorted(exchange.tensors.items()))))
        if (size := size + len(each.body)) > MOST_BYTES:
            raise TooLarge(f"the inputs may take at most {size_text(MOST_BYTES)} in all")
        distinct.setdefault((each.kind, each.body), each)
    if not distinct:
        raise BadRequest(
            "there are no inputs: give typical request bodies, texts or photos, or use the "
            "model's examples"
        )
    return list(distinct.values())


def split_inputs(inputs: Sequence[Input], calibrates: bool) -> Split:
    """The order comes from the content, so inputs that are sorted by class are mixed."""
    mixed = sorted(inputs, key=lambda each: hashlib.sha256(each.body).digest())
    count = min(len(mixed) // 2, MOST_FOR_CALIBRATION) if calibrates else 0
    return Split(mixed[:count], mixed[count:])
