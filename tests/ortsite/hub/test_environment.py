import io
import re
import threading

import pytest

from benchmarks.servers import ROOT
from inference.errors import Unavailable
from ortsite.hub.environment import CONSTRAINTS, REQUIREMENTS, Environment
from tests.support.converter import installed


def prepare(environment):
    with environment.held():
        environment.prepare()


@pytest.mark.parametrize(
    "damage",
    [
        lambda root: (root / "installed").unlink(),
        lambda root: (root / "installed").write_text("other pins"),
        lambda root: (root / "bin" / "python").unlink(),
    ],
)
def test_one_that_is_unfinished_outdated_or_broken_is_not_used(tmp_path, damage):
    prepare(environment := installed(tmp_path))
    damage(tmp_path / "environment")
    with pytest.raises(Unavailable, match="add --install-converter"):
        prepare(environment)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("answer", ["", "\n", "n\n", "yesterday\n"])
def test_only_yes_is_agreement(tmp_path, monkeypatch, answer):
    monkeypatch.setattr("sys.stdin", Terminal(answer))
    monkeypatch.setattr("sys.stderr", screen := Terminal())
    with pytest.raises(Unavailable, match="you chose not"):
        prepare(Environment(tmp_path))
    assert f"{tmp_path}/environment" in screen.getvalue()
    assert not (tmp_path / "environment").exists()


def test_a_failed_installation_leaves_nothing(tmp_path, monkeypatch):
    installed(tmp_path)
    (tmp_path / "environment" / "installed").unlink()
    monkeypatch.setattr("subprocess.call", lambda command, **_: "pip" in command)
    with pytest.raises(Unavailable, match="could not be installed"):
        prepare(Environment(tmp_path, may_install=True))
    assert not (tmp_path / "environment").exists()


def test_a_second_command_waits_for_the_first(tmp_path):
    second = threading.Thread(target=prepare, args=[installed(tmp_path)])
    with Environment(tmp_path).held():
        second.start()
        second.join(0.2)
        assert second.is_alive()
    second.join(20)
    assert not second.is_alive()


def test_the_converter_is_pinned_and_is_no_part_of_the_server():
    def names(path, ending=""):
        return set(re.findall(rf"^([\w-]+){ending}", path.read_text(), re.MULTILINE))

    assert {"torch", "transformers"} < names(REQUIREMENTS) < names(CONSTRAINTS, "==")
    assert not {"torch", "transformers"} & names(ROOT / "requirements-dev.txt")
