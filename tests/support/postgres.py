"""A Postgres server of the tests' own, in a temporary folder."""

import itertools
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from benchmarks.servers import free_port


def find_binaries():
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return found and Path(found).resolve().parent


class Postgres:
    def __init__(self, folder):
        self._folder = folder
        self._user = "nobody" if os.geteuid() == 0 else None  # initdb refuses root.
        self._numbers = itertools.count()
        self.port = free_port()
        if self._user:
            shutil.chown(folder, self._user)
        self._run(
            "initdb", "-U", "ortsite", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"
        )

    def _run(self, program, *arguments):
        command = [find_binaries() / program, "-D", self._folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, capture_output=True)

    def start(self):
        options = f"-p {self.port} -k {self._folder} -c listen_addresses=127.0.0.1 -c fsync=off"
        self._run("pg_ctl", "-w", "-l", self._folder / "log", "-o", options, "start")

    def stop(self):
        self._run("pg_ctl", "-w", "-m", "fast", "stop")

    def new_database(self):
        name, server = f"test{next(self._numbers)}", f"postgres://ortsite@127.0.0.1:{self.port}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"


@contextmanager
def running_postgres():
    with tempfile.TemporaryDirectory() as folder:
        postgres = Postgres(Path(folder))
        postgres.start()
        try:
            yield postgres
        finally:
            postgres.stop()
