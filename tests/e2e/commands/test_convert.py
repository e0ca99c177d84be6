"""`ortsite add` converts, with stand-ins for Hugging Face and for what pip installs."""

import os
import pty
import subprocess

import pytest

from benchmarks.servers import ORTSITE, clean_environment
from tests.support import converter, models
from tests.support.clients import command, new_name, ok, refused
from tests.support.hub import COMMIT, hub
from tests.support.text import embed, vectors


def on_a_terminal(arguments, variables, typed):
    """Returns all that the command shows."""
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen([*ORTSITE, *arguments], env=clean_environment(variables), **streams):
        os.close(theirs)
        os.write(ours, typed)
        shown = b""
        try:
            while block := os.read(ours, 4096):
                shown += block
        except OSError:  # So Linux says that the other end has closed.
            pass
        os.close(ours)
    return shown.decode()


@pytest.mark.long
def test_the_converter_is_installed_on_agreement_and_then_reused(server, api, tmp_path):
    words = models.words()
    made = {"export/tokenizer.json": words.pop("tokenizer.json"), "answers/tokens.json": b"{}"}
    repositories = {
        "acme/torch": converter.embedder(),
        "acme/vocab": words | models.sentence_files() | {"vocab.txt": models.zipped(made)},
    }
    name, folder = new_name(), tmp_path / "converter"
    with hub(tmp_path, repositories) as variables:
        variables |= server.database | converter.package_index(tmp_path / "wheels")

        def adding(label, repository):
            where = ("--data-dir", server.data, "--converter-dir", folder)
            return "add", name, label, f"hf:acme/{repository}", *where

        done = command(*adding("1", "torch"), environment=variables, status=1)
        assert "--install-converter" in done.stderr
        refused(api.get(f"/api/models/{name}"), 404)

        shown = on_a_terminal(adding("1", "torch"), variables, b"y\n")
        source = f"hf:acme/torch@{COMMIT}:model.safetensors"
        for part in ("Install it? [y/N]", "+cpu", "The model agrees", f"It is from {source}"):
            assert part in shown
        assert "transformers-999" not in shown
        assert vectors(embed(api, name, "a e")) == [[3, 1]]
        assert ok(api.get(f"/api/models/{name}/versions/1"))["source"] == source

        assert "Install" not in command(*adding("2", "vocab"), environment=variables).stderr
        assert vectors(embed(api, f"{name}:2", "a e")) == [[3, 1]]
