import os
from argparse import Namespace

import pytest

from benchmarks.servers import ROOT
from ortsite import flags


@pytest.mark.parametrize(
    ("text", "expected"),
    [("1024", 1024), ("512MiB", 2**29), ("2 GB", 2 * 10**9), ("1.5k", 1536), ("7b", 7)],
)
def test_sizes_take_units(text, expected):
    assert flags.size(text) == expected


@pytest.mark.parametrize(("priority", "expected"), [("", 1), ("env", 2)])
def test_flags_win_unless_the_priority_says_otherwise(monkeypatch, priority, expected):
    monkeypatch.setattr(
        os, "environ", {"ONNX_SERVER_HTTP_PORT": "2", "ONNX_SERVER_CONFIG_PRIORITY": priority}
    )
    flags.export(Namespace(http_port="1"))
    assert flags.FLAGS["http_port"].value() == expected


def test_a_bad_value_names_its_flag_and_variable(monkeypatch):
    monkeypatch.setenv("ONNX_SERVER_MEMORY_BUDGET", "lots")
    with pytest.raises(SystemExit, match=r"--memory-budget \(ONNX_SERVER_MEMORY_BUDGET\).*'lots'"):
        flags.FLAGS["memory_budget"].value()


def test_every_flag_is_documented():
    page = (ROOT / "docs" / "command-line.md").read_text()
    assert [flag.name for flag in flags.FLAGS.values() if f"`--{flag.name}`" not in page] == []
