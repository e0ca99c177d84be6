"""Moves a copy of the project to made-up releases, whose wheels are in a folder."""

import os
import shutil
import subprocess
import sys

import pytest

from benchmarks.servers import ROOT
from docker.move_runtime import CPU, DOCKERFILE, DOCS, GPU
from tests.support.models import zipped

PLATFORMS = ("manylinux_2_28_x86_64", "manylinux_2_28_aarch64", "macosx_14_0_arm64")


@pytest.fixture
def move(tmp_path):
    for path in (DOCKERFILE, DOCS):
        (tmp_path / path).parent.mkdir()
        shutil.copy(ROOT / path, tmp_path / path)
    (tmp_path / "uv.toml").write_text('no-index = true\nno-cache = true\nfind-links = ["."]')

    def move(cuda, *arguments, lacking=None):
        for package, platform in ((each, at) for each in (CPU, GPU) for at in PLATFORMS):
            name = f"{package.replace('-', '_')}-9.0.0"
            metadata = f"Metadata-Version: 2.1\nName: {package}\nVersion: 9.0.0"
            files = {
                "onnxruntime/capi/build_and_package_info.py": f"cuda_version = '{cuda}'",
                f"{name}.dist-info/METADATA": metadata,
                f"{name}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: false",
                f"{name}.dist-info/RECORD": "",
            }
            if (package, platform) != lacking:
                (tmp_path / f"{name}-cp311-abi3-{platform}.whl").write_bytes(zipped(files))
        done = subprocess.run(
            [sys.executable, ROOT / "docker" / "move_runtime.py", "9.0.0", *arguments],
            cwd=tmp_path,
            env=os.environ | {"UV_CONFIG_FILE": str(tmp_path / "uv.toml")},
            capture_output=True,
            text=True,
        )
        changed = [
            line
            for path in (DOCKERFILE, DOCS)
            for line in (tmp_path / path).read_text().splitlines()
            if line not in (ROOT / path).read_text()
        ]
        assert bool(done.returncode) != bool(changed)
        return "\n".join(changed) or done.stderr

    return move


@pytest.mark.slow
def test_a_missing_wheel_is_named_by_its_platform(move):
    listed = move("13.0", lacking=(CPU, PLATFORMS[1])).partition("has no wheel of")[2]
    assert "onnxruntime for aarch64-manylinux" in listed
    assert "x86_64" not in listed


@pytest.mark.slow
def test_the_base_follows_the_cuda_that_the_wheel_was_built_against(move):
    assert "add a stage cuda99" in move("99.0")
    assert "--cuda-base 13.9.N" in move("13.9")
    changed = move("13.9", "--cuda-base", "13.9.1")
    for text in ("onnxruntime==9.0.0", "onnxruntime-gpu==9.0.0", "nvidia/cuda:13.9.1-cudnn"):
        assert changed.count(text) == 2
    assert "cuda12" not in changed
