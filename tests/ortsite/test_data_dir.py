import sqlite3
import stat
from contextlib import closing

import pytest

from ortsite import data_dir


def open_to_others(folder):
    return [path.name for path in folder.iterdir() if path.stat().st_mode & stat.S_IRWXO]


@pytest.fixture
def folder(tmp_path):
    """It is as `mkdir` leaves it."""
    tmp_path.chmod(0o755)
    return tmp_path


def test_other_users_can_read_nothing_that_is_stored_in_a_folder_that_was_there(folder):
    data_dir.secret_key(data_dir.prepare(folder, has_sqlite=True))
    (folder / "content").mkdir(exist_ok=True)
    with closing(sqlite3.connect(folder / "db.sqlite3")) as database:
        database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE logins (id)")
        assert (folder / "db.sqlite3-wal").exists()
        assert open_to_others(folder) == []


def test_what_an_earlier_release_stored_is_closed_and_other_files_are_left_alone(folder):
    for name in ("db.sqlite3", "db.sqlite3-wal", "access.log"):
        (folder / name).touch()
        (folder / name).chmod(0o664)
    data_dir.prepare(folder, has_sqlite=True)
    assert open_to_others(folder) == ["access.log"]
    assert stat.S_IMODE((folder / "db.sqlite3").stat().st_mode) == 0o660
    assert stat.S_IMODE(folder.stat().st_mode) == 0o755


def test_a_folder_for_postgres_gets_no_sqlite_file(folder):
    data_dir.prepare(folder, has_sqlite=False)
    assert not (folder / "db.sqlite3").exists()
