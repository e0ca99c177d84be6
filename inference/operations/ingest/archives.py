"""Unpacks a zip or tar of a model's folder, within limits and without leaving the folder."""

import lzma
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from inference.errors import BadRequest
from inference.wording import quote

ZIP = re.compile(rb"PK(\x03\x04|\x05\x06)")
TAR = re.compile(rb"\x1f\x8b|BZh|\xfd7zXZ|.{257}ustar", re.DOTALL)
DAMAGE = (
    *(zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError),
    *(NotImplementedError, UnicodeDecodeError),
)
MOST_ENTRIES = 20_000


def is_archive(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(262)
    return bool(ZIP.match(start) or TAR.match(start))


def members(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """Yields each file's name and content. Reading either may raise one of DAMAGE."""
    with path.open("rb") as file:
        is_zip = ZIP.match(file.read(4))
    for count, (name, content) in enumerate(_zip(path) if is_zip else _tar(path)):
        if count >= MOST_ENTRIES:
            raise BadRequest(f"an archive may have at most {MOST_ENTRIES} entries")
        if content:
            with content:
                yield name, content


def _zip(path: Path) -> Iterator[tuple[str, IO[bytes] | None]]:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            name = member.filename.replace("\\", "/")  # as Windows PowerShell writes them
            if stat.S_ISLNK(member.external_attr >> 16):
                raise _link(name)
            if member.flag_bits & 1:
                raise BadRequest("the archive is encrypted")
            yield name, None if name.endswith("/") else archive.open(member)


def _tar(path: Path) -> Iterator[tuple[str, IO[bytes] | None]]:
    with tarfile.open(path) as archive:
        for member in archive:
            if not (member.isfile() or member.isdir()):
                raise _link(member.name)
            yield member.name, archive.extractfile(member)


def _link(name: str) -> BadRequest:
    return BadRequest(
        f"{quote(name)} in the archive is a link or a device; pack the files themselves "
        "(tar --dereference --hard-dereference)"
    )
