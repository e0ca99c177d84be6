"""Opens the file that is read, and the one that is written."""

import gzip
import os
import secrets
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

import pyarrow as pa

from inference.codecs.table_files import formats
from inference.codecs.table_files.arrow_reader import ArrowReader
from inference.codecs.table_files.csv_reader import CsvReader
from inference.codecs.table_files.formats import Format
from inference.codecs.table_files.selection import Wanted
from inference.errors import BadRequest
from inference.wording import quote

GZIP = b"\x1f\x8b"


@dataclass(frozen=True)
class Source:
    reader: ArrowReader | CsvReader
    size: int
    position: Callable[[], int]  # how many of its bytes have been read


@contextmanager
def reading(path: Path, wanted: Wanted) -> Iterator[Source]:
    """The file's first bytes say what it is. Only a list of texts goes by its name."""
    if path.exists() and not path.is_file():
        raise BadRequest(f"{quote(str(path))} is a folder or a pipe; give one file")
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(path.open("rb"))
        start, size, descriptor = file.read(16), path.stat().st_size, file.fileno()
        file.seek(0)
        reader: ArrowReader | CsvReader
        if form := formats.by_start(start):
            # A mapped file would count as this process's memory, as far as it has been read.
            native = stack.enter_context(pa.OSFile(os.fsencode(path)))
            reader, descriptor = ArrowReader(native, form, wanted), native.fileno()
        else:
            if start.startswith(GZIP):
                file = cast(IO[bytes], stack.enter_context(gzip.GzipFile(fileobj=file)))
                stack.enter_context(_gzip_explained())
            is_plain = path.name.lower().removesuffix(".gz").endswith(".txt")
            reader = CsvReader(file, wanted, is_lines=is_plain and wanted.takes_any_name)
        yield Source(reader, size, lambda: os.lseek(descriptor, 0, os.SEEK_CUR))


@contextmanager
def _gzip_explained() -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise BadRequest(f"the file is damaged or cut short: {error}") from None


def output_format(path: Path, source: Path) -> Format:
    if (form := formats.BY_SUFFIX.get(path.suffix.lower())) is None:
        raise BadRequest(f"the output's name must end in one of {', '.join(formats.BY_SUFFIX)}")
    if not path.parent.is_dir():
        raise BadRequest(f"there is no folder {quote(str(path.parent))} for the output")
    if path.exists() and not path.is_file():
        raise BadRequest(f"the output {quote(str(path))} is a folder or a pipe")
    if path.exists() and source.exists() and path.samefile(source):
        raise BadRequest("the output would replace the input; give it another name")
    return form


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """What is written gets its name only once it is whole, and is on the disk."""
    path = path.resolve()
    partial = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            if path.exists():
                partial.chmod(path.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
