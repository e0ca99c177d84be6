"""The data folder, and the secret key that is made in it on the first run."""

import secrets
from pathlib import Path

from filelock import FileLock

from inference.system.run_folder import RunFolder


def prepare(folder: Path) -> Path:
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        RunFolder(folder).root.mkdir(mode=0o700, exist_ok=True)
    except OSError as error:
        raise SystemExit(f"ortsite: cannot use the data folder (--data-dir): {error}") from None
    return folder


def secret_key(folder: Path) -> str:
    path = folder / "secret-key"
    with FileLock(RunFolder(folder).secret_key_lock):
        path.touch(mode=0o600)
        if not path.read_text():
            path.write_text(secrets.token_urlsafe(48))
        return path.read_text()
