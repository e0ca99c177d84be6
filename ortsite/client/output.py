"""What a command prints: its result on standard output, and its progress on standard error."""

import json
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from inference.wording import size_text

BAR_AFTER_SECONDS = 0.5
LINE_SECONDS = 5


def plain(text: str) -> str:
    """Escapes control characters, with which others' text could take over a terminal or a log."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


def report(arguments: Namespace, value: object, *lines: str) -> None:
    """Prints `value` under --json, and otherwise the lines."""
    if arguments.json:
        print(json.dumps(value, indent=2))
    else:
        for line in lines:
            print(plain(line))


def table(*rows: Sequence[str]) -> list[str]:
    """Returns lines in which the cells stand in columns."""
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells]


@contextmanager
def progress(
    total: int | None, description: str, unit: str = "B"
) -> Iterator[Callable[[int], object]]:
    """Gives a function that takes each amount done. Work that ends quickly shows nothing.

    A terminal gets a bar. Anything else, such as a CI job's log, gets a line now and then.
    """
    if not sys.stderr.isatty():
        yield _ProgressLines(total, description, unit).advance
        return
    from tqdm import tqdm  # It is slow to import.

    divisor = 1024 if unit == "B" else 1000
    with tqdm(
        desc=description, total=total, unit=unit, unit_scale=True, unit_divisor=divisor,
        delay=BAR_AFTER_SECONDS,
    ) as bar:  # fmt: skip
        yield bar.update


def counted(blocks: Iterable[bytes], size: int, description: str) -> Iterator[bytes]:
    with progress(size or None, description) as advance:
        for block in blocks:
            yield block
            advance(len(block))


class _ProgressLines:
    def __init__(self, total: int | None, description: str, unit: str) -> None:
        self._total, self._description, self._unit = total, description, unit
        self._done, self._due = 0, time.monotonic() + LINE_SECONDS

    def advance(self, amount: int) -> None:
        self._done += amount
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + LINE_SECONDS
            line = f"{self._description}: {self._amount(self._done)}"
            if self._total:
                line += f" of {self._amount(self._total)} ({self._done / self._total:.0%})"
            print(line, file=sys.stderr)

    def _amount(self, count: int) -> str:
        return size_text(count) if self._unit == "B" else f"{count:,} {self._unit.strip()}"
