"""Moves the images and their docs to a release of ONNX Runtime. `make runtime` calls this."""

import os
import re
import subprocess
import sys
import tempfile
from argparse import ArgumentParser
from pathlib import Path

DOCKERFILE, DOCS = Path("docker/Dockerfile"), Path("docs/deploying.md")
CPU, GPU = "onnxruntime", "onnxruntime-gpu"
AMD64, ARM64 = "x86_64-manylinux_2_36", "aarch64-manylinux_2_36"
PYTHON = (Path(__file__).parents[1] / ".python-version").read_text().strip()
# Each wheel that we need: its package, its platform, and what it is for.
NEEDED = (
    (CPU, AMD64, "the cpu image"),
    (CPU, ARM64, "the cpu image"),
    (GPU, AMD64, "the CUDA image, and pip install"),
    (GPU, ARM64, "pip install"),
    (CPU, "aarch64-apple-darwin", "pip install"),
)


def install(pin: str, platform: str, *more: str) -> str:
    """Returns what uv says if it fails, or ""."""
    command = [sys.executable, "-m", "uv", "pip", "install", pin, "--no-deps", "--no-build"]
    command += ["--python", sys.executable, "--python-platform", platform]
    command += ["--python-version", PYTHON, *more]
    variables = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "26.0"}  # Any macOS's wheel will do.
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    return done.stderr if done.returncode else ""


def check_wheels(version: str, folder: str) -> None:
    missing, failure = [], ""
    for package, platform, use in NEEDED:
        pin = f"{package}=={version}"
        if said := install(pin, platform, "--dry-run", "--target", folder):
            missing.append(f"\n  {package} for {platform} and Python {PYTHON}, needed by {use}")
            failure = said
    if missing:
        raise SystemExit(
            f"{failure}\nNothing was changed. {version} has no wheel of:{''.join(missing)}"
        )


def built_against(version: str, folder: str) -> str:
    """Returns the version of CUDA, such as 13.0, as the wheel itself records it."""
    if failure := install(f"{GPU}=={version}", AMD64, "--target", folder):
        raise SystemExit(failure)
    record = Path(folder, "onnxruntime/capi/build_and_package_info.py").read_text()
    return str(re.findall(r"cuda_version = '(\d+\.\d+)", record)[0])


def moved(dockerfile: str, version: str, cuda: str, base: str | None) -> str:
    variant = f"cuda{cuda.partition('.')[0]}"
    stage = re.search(rf"cuda:([\d.]+)(-\S+ AS {variant}\nENV \w+={GPU}==)\S+", dockerfile)
    if not stage:
        raise SystemExit(f"{version} is built against CUDA {cuda}: add a stage {variant} first")
    base = base or stage[1]
    if not base.startswith(f"{cuda}."):
        raise SystemExit(
            f"{version} is built against CUDA {cuda}, and the base is {base}. Find the last "
            f"{cuda}.N among the tags of nvidia/cuda, and add ARGS='--cuda-base {cuda}.N'"
        )
    dockerfile = dockerfile.replace(stage[0], f"cuda:{base}{stage[2]}{version}")
    return re.sub(rf"={CPU}==\S+", f"={CPU}=={version}", dockerfile)


def documented(page: str, dockerfile: str) -> str:
    """Returns the page, with its table of images as the Dockerfile has them."""
    for base, variant, pin in re.findall(
        r"FROM (\S+) AS (\w+)\nENV ORTSITE_RUNTIME=(\S+)", dockerfile
    ):
        row = f"| `{variant}` | `{base}` | `{pin}` |"
        page = re.sub(rf"\| `{variant}` \| `\S+` \| `\S+` \|", row, page)
    return page


def main() -> None:
    parser = ArgumentParser("make runtime", description=__doc__)
    parser.add_argument("version", help="such as 1.32.0")
    parser.add_argument("--cuda-base", metavar="X.Y.Z", help="if CUDA's minor version has changed")
    arguments = parser.parse_args()
    if not re.fullmatch(r"\d+\.\d+\.\d+", arguments.version):
        parser.error("give the whole version, as in `make runtime VERSION=1.32.0`")
    with tempfile.TemporaryDirectory() as folder:
        check_wheels(arguments.version, folder)
        cuda = built_against(arguments.version, folder)
    dockerfile = moved(DOCKERFILE.read_text(), arguments.version, cuda, arguments.cuda_base)
    DOCKERFILE.write_text(dockerfile)
    DOCS.write_text(documented(DOCS.read_text(), dockerfile))
    print(f"The images are at ONNX Runtime {arguments.version}, built against CUDA {cuda}.")


if __name__ == "__main__":
    main()
