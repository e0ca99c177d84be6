"""A tar of some files, made a block at a time, whose length is known before it is made."""

import tarfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from inference.system.pacing import paced

MEDIA_TYPE = "application/x-tar"
BLOCK = 2**20
END = bytes(2 * tarfile.BLOCKSIZE)


class Tar:
    """The same files and `moment` always give the same bytes. Only one file is open at a time."""

    def __init__(self, files: Mapping[str, Path], moment: float) -> None:
        self._members = []
        for name, path in paced(files.items()):
            member = tarfile.TarInfo(name)
            member.size, member.mtime = path.stat().st_size, int(moment)
            self._members.append((member.tobuf(), path, member.size))

    def __len__(self) -> int:
        return len(END) + sum(
            len(header) + size + len(_padding(size)) for header, _, size in self._members
        )

    def __iter__(self) -> Iterator[bytes]:
        for header, path, size in self._members:
            yield header
            yield from blocks_of(path, size)
            yield from filter(None, [_padding(size)])
        yield END


def blocks_of(path: Path, size: int) -> Iterable[bytes]:
    """Raises OSError unless the file still has this size, which its receiver has been told."""
    with path.open("rb") as file:
        while size and (block := file.read(min(size, BLOCK))):
            size -= len(block)
            yield block
        if size or file.read(1):
            raise OSError(f"{path} changed while it was being sent")


def _padding(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)
