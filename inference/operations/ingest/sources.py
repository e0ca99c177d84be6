"""Chooses the files that a path stands for. A client does so too, so this needs no Django."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePosixPath

from inference.errors import BadRequest, Forbidden, NotFound
from inference.system.child import call_in_child
from inference.tasks.files import ALL_FILES, LABELS, MODULES, module_files, read_json
from inference.wording import quote

MODEL_FILE = "model.onnx"
LONGEST_FILE_NAME = 200  # Linux allows 255 bytes, and a profile's name gets a suffix.
DEEPEST = 16
BLOCK = 2**20
EXTERNAL_KEY = b"location"
JUNK = {"__MACOSX", "Thumbs.db", "desktop.ini", "__pycache__"}
COMPANIONS = (LABELS, "config.pbtxt")


def files_at(
    path: Path, within: Path | None, weights_of: Callable[[Path], list[str]]
) -> dict[str, Path]:
    """Returns a folder's files, a pipeline's definition, or a model with what belongs to it.

    They are by their names in the version. Check each with `check_readable` before it is read.
    """
    if path.is_dir():
        found = {file.relative_to(path).as_posix(): file for file in sorted(path.rglob("*"))}
        return {name: file for name, file in found.items() if not (file.is_dir() or is_junk(name))}
    if path.suffix in (".json", ".pbtxt"):
        return {path.name: path}
    weights = weights_of(path)
    if MODEL_FILE in weights:
        raise BadRequest(f"the file {quote(MODEL_FILE)} is given twice")
    # Only model.onnx has a folder to itself. Beside another, a tokenizer may be anyone's.
    own = _task_files(path.parent, within) if path.name == MODEL_FILE else ()
    beside = {name: path.parent / name for name in (*weights, *COMPANIONS, *own)}
    return {MODEL_FILE: path} | {name: file for name, file in beside.items() if file.exists()}


def external_data(model: Path, seconds: float, memory: int | None = None) -> list[str]:
    """Returns the files in which a model keeps its weights, relative to its folder."""
    if not _may_name_files(model):
        return []
    function = "inference.engine.load_check.inspection:list_external_files"
    found = call_in_child(function, {"path": str(model.absolute())}, seconds, memory)
    return list(dict.fromkeys(map(clean_name, found["files"])))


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


def inside(path: Path, folder: Path) -> bool:
    if any(len(os.fsencode(part)) > LONGEST_FILE_NAME for part in path.parts):
        raise BadRequest(f"a name in the path {quote(path.name)} is too long")
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def check_readable(path: Path, within: Path | None) -> None:
    if within and not inside(path, within):
        raise Forbidden(f"{quote(path.name)} is a link that leads out of the model folder")
    if not (path.is_file() or path.is_dir()):
        raise NotFound(f"there is no file or folder {quote(path.name if within else str(path))}")


def clean_name(name: str) -> str:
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
        check_readable(folder / MODULES, within)
        with suppress(BadRequest, OSError):  # The version will say what is wrong with the file.
            modules = read_json(folder / MODULES, list)
    return [*ALL_FILES, *module_files(modules)]


def is_junk(name: str) -> bool:
    return any(part in JUNK or part.startswith(".") for part in name.split("/"))
