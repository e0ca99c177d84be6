"""Gathers a version's files in a spool folder, from a stream, an archive or a path."""

import errno
import hashlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Protocol

from django.conf import settings

from inference.catalogue.loading import load_checker
from inference.catalogue.records import TritonSettings
from inference.errors import BadRequest, TooLarge, Unavailable
from inference.lifecycle.spool import spool_folder
from inference.operations.ingest import (
    archives,
    ensembles,
    entries,
    pipeline_file,
    sources,
    triton_config,
)
from inference.operations.ingest.sources import check_readable, clean_name, is_junk
from inference.schema.pipelines.definition import FILE as PIPELINE_FILE
from inference.schema.pipelines.definition import Definition
from inference.schema.triton.fields import is_ensemble
from inference.system import lfs
from inference.tasks.columns import mlmodel
from inference.tasks.files import (
    ALL_FILES,
    Folder,
)
from inference.wording import quote, size_text
from models_app.bucket import BucketError
from models_app.digests import digest_of
from models_app.models import Origin

MODEL_FILE = sources.MODEL_FILE
MOST_FILES = 10_000
BLOCK = 2**20


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


@dataclass(frozen=True)
class Content:
    """A version's files, whether they are still in a spool folder or are stored already."""

    folder: Path
    entry: str
    files: list[str]
    digest: str
    size: int
    triton_config: TritonSettings
    pipeline: Definition | None = None


class Staged(NamedTuple):
    """Files that are to become a version."""

    content: Content
    origin: Origin
    stated: Mapping[str, object] = {}  # changes to its tasks' settings
    source: str = ""  # the commit and the file, if it is from Hugging Face
    notes: Mapping[str, object] = {}  # changes to its description, tags and metrics


class Stage:
    def __init__(self, spool: Path) -> None:
        self._spool = spool
        self._files: dict[str, tuple[Path, str]] = {}  # name -> where it is now, SHA-256
        self._size = 0
        self._written = 0
        self.ignored: list[str] = []  # what was left out of the files as they were staged

    def __len__(self) -> int:
        return len(self._files)

    def __contains__(self, name: str) -> bool:
        return name in self._files

    def add(self, name: str, content: Readable) -> None:
        with self.writing(name) as write:
            while block := content.read(BLOCK):
                write(block)

    @contextmanager
    def writing(self, name: str) -> Iterator[Callable[[bytes], None]]:
        """Gives a function that takes the file's bytes, a block at a time."""
        name = clean_name(name)
        if name in self._files:
            raise BadRequest(f"the file {quote(name)} is given twice")
        if len(self._files) >= MOST_FILES:
            raise BadRequest(f"a version may have at most {MOST_FILES} files")
        self._written += 1
        path, checksum = self._spool / f"file-{self._written}", hashlib.sha256()

        def write(block: bytes) -> None:
            self._size += len(block)
            check_size(self._size)
            checksum.update(block)
            file.write(block)

        with storage_failures_explained(), path.open("wb") as file:
            yield write
        self._files[name] = (path, checksum.hexdigest())

    def add_path(self, path: Path, within: Path | None = None) -> None:
        """Adds a folder, an archive, or a model with its external data.

        Links must stay `within`.
        """
        check_readable(path, within)
        if not path.is_dir() and archives.is_archive(path):
            self._unpack(path)
            return
        for name, file in sources.files_at(path, within, external_data).items():
            self.add_file(name, file, within)

    def add_file(self, name: str, path: Path, within: Path | None) -> None:
        check_readable(path, within)
        try:
            with path.open("rb") as file:
                self.add(name, file)
        except PermissionError:
            raise BadRequest(f"the server's user may not read {quote(path.name)}") from None

    def discard(self, name: str) -> None:
        self._files.pop(name, None)

    def finish(self) -> Content:
        """Unpacks, unwraps and names the files, so that one model always has one digest."""
        if len(self._files) == 1:
            ((name, (path, _)),) = self._files.items()
            if archives.is_archive(path):
                self._files, self._size = {}, 0
                self._unpack(path)
                path.unlink()
        files = {name: file for name, file in self._files.items() if not is_junk(name)}
        while len({name.partition("/")[0] for name in files}) == 1 and "/" in min(files):
            files = {name.partition("/")[2]: file for name, file in files.items()}
        config = None
        if triton_config.FILE in files:
            lfs.refuse_pointer(files[triton_config.FILE][0], triton_config.FILE)
            config = triton_config.read(files[triton_config.FILE][0])
        paths = {name: path for name, (path, _) in files.items()}
        definition = None
        if config and is_ensemble(config):
            entry, definition = triton_config.FILE, ensembles.definition_of(config)
        elif found := pipeline_file.find(paths):
            entry, definition = PIPELINE_FILE, pipeline_file.read(paths[found])
            paths[found].write_bytes(text := pipeline_file.as_file(definition))
            files[entry] = files.pop(found)[0], hashlib.sha256(text).hexdigest()
        else:
            entry = entries.real_entry(
                paths, (config and config.default_model_filename) or MODEL_FILE
            )
            if "/" not in entry:
                files[MODEL_FILE] = files.pop(entry)
                entry = MODEL_FILE
        folder = self._spool / "content"
        for name, (path, _) in files.items():
            if any(parent.as_posix() in files for parent in PurePosixPath(name).parents):
                raise BadRequest(f"{quote(name)} lies inside something that is also a file")
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.rename(folder / name)
        own = Folder(folder, entry, files)
        for place in filter(None, map(own.find, ALL_FILES)):
            lfs.refuse_pointer(folder / place, place)
        return Content(
            folder,
            entry,
            sorted(files),
            digest_of({name: checksum for name, (_, checksum) in files.items()}),
            sum((folder / name).stat().st_size for name in files),
            triton_config.read_for_version(own, [*self.ignored, *mlmodel.ignored_by(own)]),
            definition,
        )

    def _unpack(self, path: Path) -> None:
        try:
            for name, content in archives.members(path):
                if name.endswith("/data.pkl"):
                    raise BadRequest(
                        "this is not an ONNX model: the file is a PyTorch checkpoint; export it "
                        "with torch.onnx.export"
                    )
                self.add(name, content)
        except (*archives.DAMAGE, OSError) as error:  # gzip and bz2 raise OSError.
            reason = quote(str(error).partition("\n")[0].rstrip(":"))
            raise BadRequest(
                f"the archive cannot be unpacked: {reason}. It must be a whole zip or tar; a lone "
                ".onnx file goes uncompressed"
            ) from None


@contextmanager
def staging() -> Iterator[Stage]:
    with storage_failures_explained(), spool_folder() as folder:
        yield Stage(folder)


def external_data(model: Path) -> list[str]:
    """Returns the files in which a model keeps its weights, relative to its folder."""
    limits = load_checker()
    return sources.external_data(model, limits.seconds, limits.memory)


def check_size(size: int) -> None:
    if size > settings.MODEL_UPLOAD_LIMIT:
        limit = size_text(settings.MODEL_UPLOAD_LIMIT)
        raise TooLarge(f"the model is over the limit of {limit} (--model-upload-limit)")


@contextmanager
def storage_failures_explained() -> Iterator[None]:
    try:
        yield
    except BucketError as error:
        raise Unavailable(str(error)) from None
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise Unavailable("the server's disk has no room for this model") from None
        raise
