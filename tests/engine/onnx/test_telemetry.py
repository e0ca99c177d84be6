import os
import subprocess
import sys

import pytest

from benchmarks.servers import ROOT

# Stops at the first import of ONNX Runtime, so that the runtime never starts with telemetry on.
SPY = """
import os, sys

class Spy:
    def find_spec(self, name, path=None, target=None):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
            os._exit(0)

sys.meta_path.insert(0, Spy())
"""
ENTRY_POINTS = {
    "the command": "sys.argv = ['ortsite', 'doctor']; import ortsite.cli; ortsite.cli.main()",
    "any WSGI server": "import ortsite.wsgi",
    "a load check": "import inference.engine.load_check.in_child",
    "the CUDA probe": "import inference.engine.onnx.cuda_probe",
    "the benchmark": "import benchmarks.baseline",
}


def value_at_import(code, tmp_path):
    unset = ("CI", "ORT_DISABLE_TELEMETRY")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    environment["ONNX_SERVER_DATA_DIR"] = str(tmp_path)
    command = [sys.executable, "-c", SPY + code]
    return subprocess.run(
        command, env=environment, cwd=ROOT, capture_output=True, text=True, check=True
    ).stdout


@pytest.mark.parametrize("code", ENTRY_POINTS.values(), ids=ENTRY_POINTS)
def test_telemetry_is_off_before_the_runtime_is_imported(code, tmp_path):
    assert value_at_import(code, tmp_path) == "1\n"


def test_the_spy_notices_an_import_with_telemetry_on(tmp_path):
    assert value_at_import("import onnxruntime", tmp_path) == "None\n"


def test_gunicorn_s_master_does_not_load_the_runtime(tmp_path):
    assert value_at_import("import ortsite.server", tmp_path) == ""
