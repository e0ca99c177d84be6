"""Runs the blocks of the docs that are marked `run`, in each page's order, as a reader would.

In a `console` block, what a command prints must be what is shown, where `...` stands for anything.
"""

import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from benchmarks import models as bench_models
from benchmarks.servers import ROOT, clean_environment, free_port, ortsite
from tests.support import models, needs
from tests.support.hub import hub

BLOCK = re.compile(r"^```(\w+) run\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PRELUDE = 'set -e; curl() { command curl --silent --show-error --fail-with-body "$@"; }\n'
# Hugging Face's copy is stood in for by one that is built here, from a smaller ResNet.
PHOTO_MODEL = "Xenova/resnet-50"


class Reader:
    """Has the files that the docs suppose, and a running server, which a block may start anew."""

    def __init__(self, folder, stack):
        self._folder, self._stack, self._port = folder, stack, str(free_port())
        self._prelude = PRELUDE  # and the shell functions that earlier blocks have defined
        self._serving = stack.enter_context(ExitStack())
        self._variables = {
            "PATH": f"{Path(sys.executable).parent}:{clean_environment()['PATH']}",
            "ONNX_SERVER_DATA_DIR": str(folder / "data"),
            "ONNX_SERVER_HTTP_PORT": self._port,
            "URL": f"http://127.0.0.1:{self._port}",
        }
        (folder / "model.onnx").write_bytes(models.churn()[0])
        (folder / "photo.jpg").write_bytes(bench_models.photo("china"))
        self._serve("--example")

    def _serve(self, *flags):
        self._serving.close()
        starting = ortsite(self._folder / "data", "--http-port", self._port, *flags)
        self._variables.setdefault("KEY", self._serving.enter_context(starting).key)

    def run(self, language, text):
        text = text.replace(":8000", f":{self._port}")
        if language != "console":
            self._run(language, text)
            return
        for command, shown in re.findall(
            r"^\$ ((?:.*\\\n)*.*)\n((?:[^$].*\n)*)", text, re.MULTILINE
        ):
            if command.startswith("ortsite serve"):
                self._serve(*command.partition("#")[0].split()[2:])
            else:
                pattern = re.escape(shown.strip()).replace(re.escape("..."), ".*")
                printed = self._run("sh", command).strip()
                assert not shown or re.fullmatch(pattern, printed, re.DOTALL), printed[:2000]

    def _run(self, language, text):
        variables = clean_environment(self._variables)
        if "hf:Xenova/all-MiniLM" in text:
            needs.minilm()
        if f"hf:{PHOTO_MODEL}" in text:
            files = needs.from_hub(bench_models.resnet_files, self._folder, 18)
            variables |= self._stack.enter_context(hub(self._folder / "hub", {PHOTO_MODEL: files}))
        command = (
            ["python", "-c", text] if language == "python" else ["bash", "-c", self._prelude + text]
        )
        self._prelude += "".join(re.findall(r"^\w+\(\) {.*\n", text, re.MULTILINE))
        done = subprocess.run(
            command, cwd=self._folder, env=variables, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{text}\n{done.stdout}\n{done.stderr}"
        return done.stdout


@pytest.mark.parametrize(
    "page", [each for each in PAGES if BLOCK.search(each.read_text())], ids=lambda page: page.name
)
def test_the_examples_work(page, tmp_path):
    with ExitStack() as stack:
        reader = Reader(tmp_path, stack)
        for language, text in BLOCK.findall(page.read_text()):
            reader.run(language, text)


def test_every_link_leads_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in titles]
                assert anchor in slugs, (page.name, file, anchor)
