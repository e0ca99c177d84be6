"""A small file system, which a test can really fill."""

import errno
import subprocess
from contextlib import contextmanager

import pytest


@contextmanager
def small_disk(folder):
    folder.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", folder]
    if subprocess.run(command, capture_output=True).returncode:
        pytest.skip("this user may not mount a file system")
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder):
    """Returns the file that takes all the room that was left. It may be called again."""
    path = folder / "filler"
    with path.open("ab", buffering=0) as file, pytest.raises(OSError, check=_is_full):  # noqa: PT012
        while True:
            file.write(bytes(4096))
    return path


def _is_full(error):
    return error.errno == errno.ENOSPC
