"""The converter's own virtual environment, which keeps PyTorch out of the server's."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from inference.errors import Unavailable

CONVERTER = Path(__file__).with_name("converter")
REQUIREMENTS, CONSTRAINTS = CONVERTER / "requirements.in", CONVERTER / "constraints.txt"
FLAG = "--install-converter"


class Environment:
    """Lies in `folder`. One command at a time holds it, and installs it if the user agrees."""

    def __init__(self, folder: Path, may_install: bool = False) -> None:
        self.folder, self._may_install = folder, may_install
        self._root = folder / "environment"
        self._python = self._root / "bin" / "python"
        # It is written last, so an installation that was cut short is never taken for whole.
        self._receipt = self._root / "installed"
        self._lock: IO[str] | None = None
        wanted = f"{sys.version_info[:2]}{REQUIREMENTS.read_text()}{CONSTRAINTS.read_text()}"
        self.edition = hashlib.sha256(wanted.encode()).hexdigest()

    @contextmanager
    def held(self) -> Iterator[None]:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self.folder / "lock").open("w") as self._lock:
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                print("Waiting for another command that is using the converter.", file=sys.stderr)
                fcntl.flock(self._lock, fcntl.LOCK_EX)
            yield

    def run(
        self,
        *arguments: str | Path,
        variables: Mapping[str, str] | None = None,
        log: IO[bytes] | None = None,
    ) -> int:
        """Runs its Python, which sees no other packages, and returns the exit status."""
        return self._call(self._python, *arguments, variables=variables, log=log)

    def prepare(self) -> None:
        # Its Python is a link, which breaks when the Python that made it is removed.
        is_there = self._python.exists() and self._receipt.exists()
        if is_there and self._receipt.read_text() == self.edition:
            return
        self._ask()
        self._receipt.unlink(missing_ok=True)
        print(f"Installing the converter in {self._root}", file=sys.stderr)
        try:
            self._install()
        except BaseException:
            shutil.rmtree(self._root, ignore_errors=True)
            raise

    def _ask(self) -> None:
        if self._may_install:
            return
        need = (
            "needs the converter, which is PyTorch and transformers in an environment of their "
            f"own. pip would install it in {self._root}, where it takes up to 6 GB"
        )
        if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
            raise Unavailable(f"that {need}. To agree, add {FLAG}")
        print(f"That {need}.\nInstall it? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise Unavailable("you chose not to install the converter")

    def _install(self) -> None:
        if self._call(Path(sys.executable), "-m", "venv", "--clear", self._root):
            raise Unavailable(
                "the converter's environment could not be made. On Debian, install python3-venv"
            )
        # A pin such as 2.1.0 also admits 2.1.0+cpu, which pip prefers where an index has it. The
        # rest are constraints, so that NVIDIA's libraries come only with a build that needs them.
        status = self.run(
            *("-m", "pip", "install", "--only-binary", ":all:", "--no-compile", "--no-input"),
            *("--disable-pip-version-check", "--requirement", REQUIREMENTS),
            *("--constraint", CONSTRAINTS),
        )
        if status or self.run("-c", "import torch, transformers"):
            raise Unavailable(
                "the converter could not be installed, for the reason above. Nothing of it is kept"
            )
        os.sync()  # After a power cut, the receipt must not outlast the files.
        self._receipt.write_text(self.edition)

    def _call(
        self,
        python: Path,
        *arguments: str | Path,
        variables: Mapping[str, str] | None = None,
        log: IO[bytes] | None = None,
    ) -> int:
        assert self._lock
        # The child shares the lock, so one that outlives a killed command still keeps others out.
        return subprocess.call(
            [python, "-I", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=2,  # Standard output is for the command's result.
            stderr=log,
            env=variables,
            pass_fds=[self._lock.fileno()],
        )
