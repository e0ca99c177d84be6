import io
import tarfile
from pathlib import Path

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inference.errors import ServerError
from inference.operations.checks.gates import GATES
from inference.system.tars import Tar
from inference.tasks.table import ADAPTERS
from models_app import store
from models_app.models import Scope
from ortsite.client import output
from ortsite.registry import arguments
from ortsite.registry.pulling import unpack
from tests.support import models
from tests.support.registry import uploaded


def test_the_parser_s_lists_are_the_server_s(run):
    assert tuple(ADAPTERS) == arguments.ADAPTERS
    assert arguments.CHECKS == GATES
    assert list(arguments.SCOPES) == Scope.values
    assert "pooling" in run("add", "--help").out


def test_a_flag_for_the_data_folder_wins_over_the_variables_for_a_server(run, site):
    done = run("list", "--data-dir", site.data, URL=site.url, API_KEY="ort_wrong")
    assert done.err == ""
    assert "either" in run("list", "--data-dir", site.data, "--url", site.url, status=1).err
    run("list", "--api-key", site.key, URL=site.url, API_KEY="ort_wrong")


def test_a_key_or_an_empty_address_does_not_pass_silently_for_a_local_command(run, site):
    assert "ignored without --url" in run("list", API_KEY=site.key).err
    assert "needs --url" in run("list", "--api-key", site.key, status=1).err
    assert "expected the server's address" in run("list", "--url", "", status=1).err


@pytest.mark.parametrize(
    "flags",
    [("--url", "https://me:s3cret@host"), ("--url", "https://host", "--api-key", "ort_\ns3cret")],
)
def test_a_bad_secret_is_not_repeated(run, flags):
    assert "s3cret" not in run("list", *flags, status=1).err


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (httpx2.Response(502, text="<html>"), "502 Bad Gateway, and is not ortsite's"),
        (httpx2.Response(200, text="<html>"), "200 OK, and is not ortsite's"),
        (httpx2.Response(301, headers={"Location": "/elsewhere"}), "leads to '/elsewhere'"),
        (httpx2.Response(200, json=[], headers={"X-Ignored": "limit"}), "upgrade it"),
        (httpx2.Response(200, json=[{"name": "m"}]), "reply has no 'aliases'"),
        (httpx2.Response(400, json={"error": "\x1b[2J", "error_type": ""}), "\\x1b[2J"),
        (httpx2.ConnectError("refused"), "cannot connect to http://ortsite.invalid: refused"),
        (httpx2.ReadError("reset"), "no whole reply"),
    ],
)
def test_what_is_not_ortsite_s_answer_is_explained(remote, monkeypatch, reply, words):
    def answer(transport, request):
        if isinstance(reply, Exception):
            raise reply
        return reply

    monkeypatch.setattr(httpx2.HTTPTransport, "handle_request", answer)
    assert words in remote("list", status=1).err


def test_a_download_that_was_changed_on_its_way_leaves_nothing(remote, api, monkeypatch, tmp_path):
    name = uploaded(api, "1")
    monkeypatch.setattr("inference.system.tars.blocks_of", lambda path, size: [bytes(size)])
    assert "do not match" in remote("pull", name, "1", tmp_path / "out", status=1).err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "kind"),
    [("../x", tarfile.REGTYPE), ("a", tarfile.SYMTYPE), ("unlisted", tarfile.REGTYPE)],
)
def test_only_the_version_s_own_files_are_unpacked(tmp_path, name, kind):
    member = tarfile.TarInfo(name)
    member.type, member.linkname = kind, "b"
    with pytest.raises(ServerError):
        unpack([member.tobuf(), bytes(1024)], tmp_path / "out", ["a", "../x"])
    assert list(tmp_path.iterdir()) == []


@settings(max_examples=30)
@given(
    st.dictionaries(
        st.text("aé ", min_size=1, max_size=90),
        st.sampled_from([0, 1, 511, 512, 513, 2**20 + 1]),
        max_size=3,
    )
)
def test_a_tar_has_the_length_that_it_promised_and_unpacks_whole(tmp_path_factory, sizes):
    files = {f"f/{name}": (b"abc" * size)[:size] for name, size in sizes.items()}
    folder = models.write(tmp_path_factory.mktemp("in"), files)
    tar = Tar({name: folder / name for name in files}, 0)
    whole = b"".join(tar)
    assert len(whole) == len(tar)
    with tarfile.open(fileobj=io.BytesIO(whole)) as archive:
        assert {each.name: archive.extractfile(each).read() for each in archive} == files
    assert unpack(tar, tmp_path_factory.mktemp("out"), files) == store.digest_of_folder(folder)


@pytest.mark.parametrize("content", [b"a", b"abc"])
def test_a_file_that_changes_while_it_is_sent_is_an_error(tmp_path, content):
    (path := Path(tmp_path, "f")).write_bytes(b"ab")
    tar = Tar({"f": path}, 0)
    path.write_bytes(content)
    with pytest.raises(OSError, match="changed while"):
        list(tar)


@pytest.mark.parametrize(("is_terminal", "words"), [(False, "1 MiB of 4 MiB (25%)"), (True, "|")])
def test_a_long_transfer_shows_its_progress(monkeypatch, capsys, is_terminal, words):
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    monkeypatch.setattr(output, "LINE_SECONDS", 0)
    monkeypatch.setattr(output, "BAR_AFTER_SECONDS", 0)
    list(output.counted([bytes(2**20)] * 4, 2**22, "Uploading"))
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "Uploading" in printed.err
    assert words in printed.err
