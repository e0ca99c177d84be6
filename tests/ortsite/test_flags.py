import os
import re
from argparse import Namespace

import pytest

from benchmarks.servers import ROOT
from inference.api.urls import urlpatterns
from ortsite import flags
from ortsite.flag_values import size, url_path


@pytest.mark.parametrize(
    ("text", "expected"),
    [("1024", 1024), ("512MiB", 2**29), ("2 GB", 2 * 10**9), ("1.5k", 1536), ("7b", 7)],
)
def test_sizes_take_units(text, expected):
    assert size(text) == expected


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


@pytest.mark.parametrize("path", ["/v3/api-docs", "/v2/api-docs/", "api-docs"])
def test_swagger_may_have_any_path_that_is_free(path):
    assert url_path(path) == path.strip("/")


def test_swagger_may_not_hide_a_route():
    routes = {re.sub(r"<.*?>|:predict", "x", str(each.pattern)) for each in urlpatterns}
    for path in (*routes, "/v1", "/admin/x"):
        with pytest.raises(ValueError, match="does not use already"):
            url_path(path)


def warnings(monkeypatch, capsys, variables, **given):
    monkeypatch.setattr(os, "environ", {flags.PREFIX + name: variables[name] for name in variables})
    flags.export(Namespace(**given))
    return capsys.readouterr().err


@pytest.mark.parametrize(
    ("variables", "given", "words"),
    [
        ({"REQEST_TIMEOUT": "4711"}, {}, "did you mean ONNX_SERVER_REQUEST_TIMEOUT?"),
        ({"PORT": "4711"}, {}, "ONNX_SERVER_PORT is ignored"),
        ({"CONFIG_PRIORITY": "environment"}, {}, "neither env nor cmd"),
        (
            {"CONFIG_PRIORITY": "env", "HTTP_PORT": "1"},
            {"http_port": "2"},
            "--http-port is ignored",
        ),
        ({"HTTPS_CERT": "a.pem"}, {"https_port": None}, "ignored without --https-port"),
    ],
)
def test_a_setting_with_no_effect_gets_a_warning(monkeypatch, capsys, variables, given, words):
    printed = warnings(monkeypatch, capsys, variables, **given)
    assert words in printed
    assert "4711" not in printed


def test_our_own_variables_and_kubernetes_get_none(monkeypatch, capsys):
    variables = {
        **dict.fromkeys(("SECRET_KEY", "ADMIN_PASSWORD", "PROCESSES"), "1"),
        **dict.fromkeys(("SERVICE_HOST", "GPU_SERVICE_HOST", "PORT_80_TCP_ADDR"), "10.0.0.1"),
        **dict.fromkeys(("SERVICE_PORT", "SERVICE_PORT_HTTP", "PORT_80_TCP_PORT"), "80"),
        **dict.fromkeys(("PORT", "GPU_PORT", "PORT_80_TCP"), "tcp://10.0.0.1:80"),
    }
    assert warnings(monkeypatch, capsys, variables) == ""
