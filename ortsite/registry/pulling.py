"""ortsite pull NAME VERSION DIR"""

import hashlib
import io
import json
import shlex
import tarfile
import tempfile
from argparse import Namespace
from collections.abc import Buffer, Collection, Iterable
from contextlib import suppress
from pathlib import Path

from inference.errors import Conflict, ServerError
from inference.operations.ingest.sources import clean_name
from inference.system.tars import BLOCK
from inference.wording import plural, quote, size_text
from models_app.digests import digest_of
from ortsite.client.base import model_path
from ortsite.client.connecting import connect
from ortsite.client.output import counted, report
from ortsite.client.signals import unwind_on_signals


def pull(arguments: Namespace) -> None:
    """The folder gets its files only once all of them have come, and match the digest."""
    unwind_on_signals()
    name, folder, client = arguments.name, Path(arguments.dir), connect(arguments)
    is_new = not folder.exists()
    if not is_new and (not folder.is_dir() or any(folder.iterdir())):
        raise Conflict(f"{quote(str(folder))} is in the way; name a new folder, or an empty one")
    version = client.call("GET", model_path(name, "versions", arguments.version))
    # By its label, as an alias may move meanwhile.
    path = model_path(name, "versions", version["version"], "files")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as draft:
            with client.download(path) as (size, blocks):
                digest = unpack(counted(blocks, size, "Downloading"), Path(draft), version["files"])
            if digest != version["digest"]:
                raise ServerError("the files that came do not match the version's digest")
            for each in list(Path(draft).iterdir()):
                each.rename(folder / each.name)
    finally:
        if is_new:
            with suppress(OSError):  # It stays unless it is empty.
                folder.rmdir()
    count = len(version["files"])
    details = f"{count} {plural('file', count)}, {size_text(version['size'])}, digest {digest}"
    lines = [f"{name}/{version['version']} is in {folder} ({details})"]
    if stated := version["stated"]:
        flags = (f"--{task} {shlex.quote(json.dumps(each))}" for task, each in stated.items())
        lines.append(f"Its stated settings are not in its files. Add it with {' '.join(flags)}")
    report(arguments, version, *lines)


def unpack(blocks: Iterable[bytes], folder: Path, names: Collection[str]) -> str:
    """Writes only plain files with these names, and only within the folder. Returns the digest."""
    checksums, expected = {}, set(names)
    stream = io.BufferedReader(_Blocks(blocks))
    try:
        with tarfile.open(fileobj=stream, mode="r|", bufsize=BLOCK) as archive:
            for member in archive:
                content = member.isfile() and archive.extractfile(member)
                if not content or member.name not in expected:
                    raise ServerError(f"{quote(member.name)} came, and is no file of the version's")
                path, checksum = folder / clean_name(member.name), hashlib.sha256()
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("xb") as file:
                    while block := content.read(BLOCK):
                        checksum.update(block)
                        file.write(block)
                checksums[member.name] = checksum.hexdigest()
    except tarfile.TarError as error:
        raise ServerError(f"what came is not a whole tar: {error}") from None
    stream.read(BLOCK)  # This reaches the end, which finishes the progress bar.
    return digest_of(checksums)


class _Blocks(io.RawIOBase):
    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks, self._rest = filter(None, blocks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        room, rest = memoryview(buffer), self._rest or memoryview(next(self._blocks, b""))
        size = min(len(room), len(rest))
        room[:size], self._rest = rest[:size], rest[size:]
        return size
