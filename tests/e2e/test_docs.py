"""Runs the blocks of the docs that are marked `run`, in each page's order, as a reader would.

In a `console` block, what a command prints must be what is shown, where `...` stands for anything.
A block that is marked `save FILE` is written to that file, for later blocks to use.

Without PyTorch, a page is run up to its first block that converts a model. `make test-real` runs
all of such a page.
"""

import ast
import re
import subprocess
import sys
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path

import pytest

from benchmarks import converted
from benchmarks import models as bench_models
from benchmarks.servers import ROOT, clean_environment, free_port, ortsite
from tests.support import models, needs
from tests.support.hub import hub

BLOCK = re.compile(r"^```(\w+) (?:run|save (\S+))\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
PRELUDE = 'set -e; curl() { command curl --silent --show-error --fail-with-body "$@"; }\n'
# The lines that later blocks rely on: a shell function, and the choice of a server.
LASTING = re.compile(r"^(?:\w+\(\) {|export ONNX_SERVER_URL=).*\n", re.MULTILINE)
CURL_GOT_AN_ERROR = 22  # its exit status for a reply of 400 or above
REPOSITORY = re.compile(r"hf:([\w.-]+/[\w.-]*\w)")
EXPORTED = "Xenova/all-MiniLM-L6-v2"
CONVERTED = {*converted.REPOSITORIES.values()}
# Without PyTorch, an export that is built here from a smaller ResNet stands in for it.
PHOTO_MODEL = converted.REPOSITORIES["resnet50"]


class Reader:
    """Has the files that the docs suppose, and a running server, which a block may start anew."""

    def __init__(self, folder, stack, has_converter):
        self._has_converter = has_converter
        self._folder, self._stack, self._port = folder, stack, str(free_port())
        self._prelude = PRELUDE  # and the functions and the server that earlier blocks have named
        self._serving = stack.enter_context(ExitStack())
        self._variables = {
            "PATH": f"{Path(sys.executable).parent}:{clean_environment()['PATH']}",
            "ONNX_SERVER_DATA_DIR": str(folder / "data"),
            "ONNX_SERVER_HTTP_PORT": self._port,
            "URL": f"http://127.0.0.1:{self._port}",
        }
        if has_converter:
            self._variables["ONNX_SERVER_CONVERTER_DIR"] = str(converted.CONVERTER_DIR)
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
                printed = self._run("sh", command, is_refused='"error_type"' in shown).strip()
                assert not shown or re.fullmatch(pattern, printed, re.DOTALL), printed[:2000]

    def _run(self, language, text, is_refused=False):
        variables = clean_environment(self._variables)
        if f"hf:{EXPORTED}" in text:
            needs.minilm()
        if f"hf:{PHOTO_MODEL}" in text and not self._has_converter:
            files = needs.from_hub(bench_models.resnet_files, self._folder, 18)
            variables |= self._stack.enter_context(hub(self._folder / "hub", {PHOTO_MODEL: files}))
        command = (
            ["python", "-c", text] if language == "python" else ["bash", "-c", self._prelude + text]
        )
        self._prelude += "".join(LASTING.findall(text))
        done = subprocess.run(
            command, cwd=self._folder, env=variables, capture_output=True, text=True
        )
        expected = CURL_GOT_AN_ERROR if is_refused else 0
        assert done.returncode == expected, f"{text}\n{done.stdout}\n{done.stderr}"
        return done.stdout


def named_in(text):
    return {*REPOSITORY.findall(text)}


def runs_without_converter(block):
    return named_in(block[-1]) <= {EXPORTED, PHOTO_MODEL}


def runs_of_pages():
    for page in PAGES:
        blocks = BLOCK.findall(page.read_text())
        if first := list(takewhile(runs_without_converter, blocks)):
            yield pytest.param(first, False, id=page.name)
        if any(named_in(text) & CONVERTED for *_, text in blocks):
            yield pytest.param(blocks, True, id=f"{page.name}, converting", marks=pytest.mark.real)


@pytest.mark.parametrize(("blocks", "has_converter"), list(runs_of_pages()))
def test_the_examples_work(blocks, has_converter, tmp_path):
    if has_converter:
        converted.folder("minilm")  # This installs it, as a reader would agree to on a terminal.
    with ExitStack() as stack:
        reader = Reader(tmp_path, stack, has_converter)
        for language, file, text in blocks:
            if file:
                (tmp_path / file).write_text(text)
            else:
                reader.run(language, text)


def test_only_repositories_that_a_test_fetches_are_named():
    """tests/real/test_models.py converts each of CONVERTED."""
    known = {"OWNER/REPO", EXPORTED, *CONVERTED}
    named = {page.name: named_in(page.read_text()) - known for page in PAGES}
    assert {page: names for page, names in named.items() if names} == {}


def test_every_link_leads_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in titles]
                assert anchor in slugs, (page.name, file, anchor)


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    pages = [f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md")]
    assert [page for page in pages if f"]({page})" not in readme] == []


def test_troubleshooting_quotes_messages_that_the_source_has():
    page = (ROOT / "docs" / "troubleshooting.md").read_text()
    quoted = re.findall(r"^- \*\*`(.+)`\*\*$", page, re.MULTILINE)
    assert len(quoted) == page.count("\n- **") > 0
    texts = "\n".join(source_texts())
    patterns = {each: ".*".join(map(re.escape, fixed_parts(each))) for each in quoted}
    assert [each for each in quoted if not re.search(patterns[each], texts)] == []


def fixed_parts(message):
    return [part.strip() for part in message.split("...") if part.strip()]


def source_texts():
    """Yields each string of the server's source, with `{}` for the fields of an f-string."""
    for package in ("inference", "models_app", "ortsite"):
        for file in (ROOT / package).rglob("*.py"):
            for node in ast.walk(ast.parse(file.read_text())):
                if isinstance(node, ast.JoinedStr):
                    yield "".join(
                        part.value if isinstance(part, ast.Constant) else "{}"
                        for part in node.values
                    )
                elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                    yield node.value
