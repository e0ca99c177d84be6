"""Gathers a version's files in a spool folder, from a stream, an archive or a path."""

import errno
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Protocol

from django.conf import settings

from inference.catalogue.loading import load_checker
from inference.catalogue.records import TritonSettings
from inference.errors import BadRequest, Forbidden, NotFound, TooLarge, Unavailable
from inference.lifecycle.spool import spool_folder
from inference.operations.ingest import archives, ensembles, pipeline_file, triton_config
from inference.operations.ingest.confinement import LONGEST_FILE_NAME, inside
from inference.schema.pipelines.definition import FILE as PIPELINE_FILE
from inference.schema.pipelines.definition import Definition
from inference.system import lfs
from inference.system.child import call_in_child
from inference.tasks.columns import mlmodel
from inference.tasks.files import (
    ALL_FILES,
    LABELS,
    MLMODEL,
    MODULES,
    Folder,
    module_files,
    read_json,
)
from inference.wording import quote, quote_all, size_text
from models_app import store
from models_app.bucket import BucketError
from models_app.models import Origin

MODEL_FILE = "model.onnx"
MOST_FILES = 10_000
DEEPEST = 16
BLOCK = 2**20
EXTERNAL_KEY = b"location"
JUNK = {"__MACOSX", "Thumbs.db", "desktop.ini", "__pycache__"}
COMPANIONS = (LABELS, triton_config.FILE)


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
        name = _clean_name(name)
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
        _check_readable(path, within)
        if path.is_dir():
            for file in sorted(path.rglob("*")):
                name = file.relative_to(path).as_posix()
                if not file.is_dir() and not _is_junk(name):
                    self.add_file(name, file, within)
        elif archives.is_archive(path):
            self._unpack(path)
        elif path.suffix in (".json", ".pbtxt"):
            self.add_file(path.name, path, within)
        else:
            weights = external_data(path)
            self.add_file(MODEL_FILE, path, within)
            # Only model.onnx has a folder to itself. Beside another, a tokenizer may be anyone's.
            own = _task_files(path.parent, within) if path.name == MODEL_FILE else ()
            for name in dict.fromkeys((*weights, *COMPANIONS, *own)):
                if (path.parent / name).exists():
                    self.add_file(name, path.parent / name, within)

    def add_file(self, name: str, path: Path, within: Path | None) -> None:
        _check_readable(path, within)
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
        files = {name: file for name, file in self._files.items() if not _is_junk(name)}
        while len({name.partition("/")[0] for name in files}) == 1 and "/" in min(files):
            files = {name.partition("/")[2]: file for name, file in files.items()}
        config = None
        if triton_config.FILE in files:
            lfs.refuse_pointer(files[triton_config.FILE][0], triton_config.FILE)
            config = triton_config.read(files[triton_config.FILE][0])
        paths = {name: path for name, (path, _) in files.items()}
        definition = None
        if config and ensembles.is_ensemble(config):
            entry, definition = triton_config.FILE, ensembles.definition_of(config)
        elif found := pipeline_file.find(paths):
            entry, definition = PIPELINE_FILE, pipeline_file.read(paths[found])
            paths[found].write_bytes(text := pipeline_file.as_file(definition))
            files[entry] = files.pop(found)[0], hashlib.sha256(text).hexdigest()
        else:
            entry = _real_entry(paths, (config and config.default_model_filename) or MODEL_FILE)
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
            store.digest_of({name: checksum for name, (_, checksum) in files.items()}),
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
    if not _may_name_files(model):
        return []
    function, limits = "inference.engine.load_check.inspection:list_external_files", load_checker()
    found = call_in_child(function, {"path": str(model.absolute())}, limits.seconds, limits.memory)
    return list(dict.fromkeys(map(_clean_name, found["files"])))


def _may_name_files(model: Path) -> bool:
    """Looks for the key under which a tensor names its file. That needs no parsing, so no child."""
    try:
        with model.open("rb") as file:
            end = b""
            while block := file.read(BLOCK):
                if EXTERNAL_KEY in (window := end + block):
                    return True
                end = window[-len(EXTERNAL_KEY) :]
    except PermissionError:  # Adding the file will say so.
        pass
    return False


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


def _check_readable(path: Path, within: Path | None) -> None:
    if within and not inside(path, within):
        raise Forbidden(f"{quote(path.name)} is a link that leads out of the model folder")
    if not (path.is_file() or path.is_dir()):
        raise NotFound(f"there is no file or folder {quote(path.name if within else str(path))}")


def _clean_name(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts:
        raise BadRequest(f"the file {quote(name)} would lie outside the version's folder")
    longest = max((len(part.encode(errors="replace")) for part in path.parts), default=0)
    if (
        not name.isprintable()
        or "\\" in name
        or not 0 < longest <= LONGEST_FILE_NAME
        or len(path.parts) > DEEPEST
    ):
        raise BadRequest(
            f"{quote(name)} cannot be a file's name: use printable characters, up to "
            f"{LONGEST_FILE_NAME} bytes and {DEEPEST} folders deep"
        )
    return path.as_posix()


def _task_files(folder: Path, within: Path | None) -> list[str]:
    """Returns the names of the files that tasks may read."""
    modules = []
    if (folder / MODULES).is_file():
        _check_readable(folder / MODULES, within)
        with suppress(BadRequest, OSError):  # The version will say what is wrong with the file.
            modules = read_json(folder / MODULES, list)
    return [*ALL_FILES, *module_files(modules)]


def _is_junk(name: str) -> bool:
    return any(part in JUNK or part.startswith(".") for part in name.split("/"))


def _real_entry(paths: Mapping[str, Path], preferred: str) -> str:
    """In a clone, the models that were not wanted may have been left as Git LFS pointers."""
    try:
        entry = choose_entry(list(paths), preferred)
    except BadRequest:
        models = _models_among(paths)
        real = [name for name in models if not lfs.is_pointer(paths[name])]
        if real == models:
            raise
        entry = choose_entry(real, preferred) if real else models[0]
    lfs.refuse_pointer(paths[entry], entry)
    return entry


def _models_among(names: Iterable[str]) -> list[str]:
    return [name for name in names if name.lower().endswith(".onnx")]


def choose_entry(names: list[str], preferred: str) -> str:
    models = _models_among(names)
    if len(models) == 1 or len(names) == 1:
        return (models or names)[0]
    if preferred in names:
        return preferred
    named = [name for name in names if name.endswith(f"/{preferred}")]
    if len(named) == 1:
        return named[0]
    if models:
        advice = "Add one at a time" if named else f"Leave one, or name one {quote(preferred)}"
        raise BadRequest(f"there are several models: {quote_all(sorted(models))}. {advice}")
    if MLMODEL in names:
        raise BadRequest(
            "this is an MLflow model with no .onnx file, and its pickles and code cannot be run "
            "here. Convert the model to ONNX, and save that with mlflow.onnx.save_model"
        )
    listed = quote_all(sorted(names))
    raise BadRequest(f"there is no .onnx file among {listed}" if names else "there are no files")
