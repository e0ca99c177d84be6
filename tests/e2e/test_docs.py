"""Runs the blocks of the docs that are marked `run`, in each page's order, as a reader would.

In a `console` block, what a command prints must be what is shown, where `...` stands for anything.
A block that is marked `save FILE` is written to that file, for later blocks to use.
"""

import ast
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

BLOCK = re.compile(r"^```(\w+) (?:run|save (\S+))\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
PRELUDE = 'set -e; curl() { command curl --silent --show-error --fail-with-body "$@"; }\n'
CURL_GOT_AN_ERROR = 22  # its exit status for a reply of 400 or above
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
                printed = self._run("sh", command, is_refused='"error_type"' in shown).strip()
                assert not shown or re.fullmatch(pattern, printed, re.DOTALL), printed[:2000]

    def _run(self, language, text, is_refused=False):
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
        expected = CURL_GOT_AN_ERROR if is_refused else 0
        assert done.returncode == expected, f"{text}\n{done.stdout}\n{done.stderr}"
        return done.stdout


@pytest.mark.parametrize(
    "page", [each for each in PAGES if BLOCK.search(each.read_text())], ids=lambda page: page.name
)
def test_the_examples_work(page, tmp_path):
    with ExitStack() as stack:
        reader = Reader(tmp_path, stack)
        for language, file, text in BLOCK.findall(page.read_text()):
            if file:
                (tmp_path / file).write_text(text)
            else:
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
