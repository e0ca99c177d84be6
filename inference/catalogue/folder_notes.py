"""What this host remembers of each model in the model folder, in a file that every worker reads."""

import logging
import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field

from django.conf import settings
from filelock import FileLock

from inference.system.json_files import read_json, write_json
from models_app.models import NAME

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Note:
    """The outcome of the last attempt to serve a model's files."""

    fingerprint: str  # of those files, or "" once the folder has gone
    failure: str = ""
    may_pass: bool = False  # The same files could load later, as the cause lay elsewhere.
    leaving: list[str] = field(default_factory=list)  # versions to stop, once nothing needs them


def names() -> set[str]:
    return {path.stem for path in settings.RUN_FOLDER.repository.glob("*.json")}


def read(name: str) -> Note | None:
    stored = read_json(settings.RUN_FOLDER.repository / f"{name}.json")
    return Note(**stored) if stored else None


def failure_of(name: str) -> str:
    """Takes any text that a caller may send as a model's name."""
    with suppress(OSError):
        if re.fullmatch(NAME, name) and (note := read(name)):
            return note.failure
    return ""


def write(name: str, note: Note | None) -> None:
    """A full disk must not fail a load that has worked, or hide why one has not."""
    path = settings.RUN_FOLDER.repository / f"{name}.json"
    try:
        path.parent.mkdir(exist_ok=True)
        with FileLock(path.parent / "lock"):
            if note:
                write_json(path, asdict(note))
            else:
                path.unlink(missing_ok=True)
    except OSError as error:
        logger.warning("The state of %r could not be written: %s", name, error)
