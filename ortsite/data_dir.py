"""The data folder, and the secret key that is made in it on the first run."""

import secrets
import stat
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from inference.system.run_folder import RunFolder

DATABASE = "db.sqlite3"
SUBFOLDERS = ("cache", "content", "converter", "uploads")


def prepare(folder: Path, has_sqlite: bool) -> Path:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        RunFolder(folder).root.mkdir(mode=0o700, exist_ok=True)
        if folder.stat().st_mode & stat.S_IXOTH:
            _close_to_others(folder, has_sqlite)
    except OSError as error:
        raise SystemExit(f"ortsite: cannot use the data folder (--data-dir): {error}") from None
    return folder


def _close_to_others(folder: Path, has_sqlite: bool) -> None:
    """Keeps logins, examples and weights from other users, in a folder that we did not make.

    The folder's own mode stays, as it may hold more than our files. So does the access of the
    group, on which a container may rely. SQLite gives its journals the mode of the database.
    """
    for name in SUBFOLDERS:
        (folder / name).mkdir(mode=0o700, exist_ok=True)
    if has_sqlite and not (folder / DATABASE).exists():
        (folder / DATABASE).touch(mode=0o600)
    for name in (*SUBFOLDERS, DATABASE, f"{DATABASE}-wal", f"{DATABASE}-shm"):
        with suppress(FileNotFoundError, PermissionError):  # Only its owner can change it.
            if (mode := (folder / name).stat().st_mode) & stat.S_IRWXO:
                (folder / name).chmod(mode & ~stat.S_IRWXO)


def secret_key(folder: Path) -> str:
    path = folder / "secret-key"
    with FileLock(RunFolder(folder).secret_key_lock):
        path.touch(mode=0o600)
        if not path.read_text():
            path.write_text(secrets.token_urlsafe(48))
        return path.read_text()
