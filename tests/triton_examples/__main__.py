"""python -m tests.triton_examples CLONE, for a clone of triton-inference-server/client."""

import os
import shlex
import subprocess
import sys
import tempfile
from argparse import ArgumentParser
from pathlib import Path

from PIL import Image

from benchmarks.servers import ortsite
from tests.triton_examples import repository
from tests.triton_examples.examples import GRPC, IMAGES, SIMPLE

# memory_growth_test.py has no flag for its address.
FLAGS = (
    "--anonymous",
    "manage",
    "--prepare-model",
    "*",
    "--http-port",
    "8000",
    "--grpc-port",
    "8001",
)


def run(example, programs, folder, addresses, environment):
    program, *arguments = shlex.split(example.command.format(**addresses))
    done = subprocess.run(
        [sys.executable, programs / program, *arguments],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
    )
    is_right = (done.returncode == 0) == example.succeeds and example.prints in done.stdout
    print("ok  " if is_right else "FAIL", example.command.format(**addresses), flush=True)
    if not is_right:
        print(done.stdout[-2000:])
    return is_right


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("--path", type=Path, default=Path(), help="has packages that they import")
    arguments = parser.parse_args()
    programs = arguments.clone.absolute() / "src/python/examples"
    environment = os.environ | {"PYTHONPATH": str(arguments.path.absolute())}
    results = []
    for write, examples in (
        (repository.write_simple, SIMPLE),
        (repository.write_for_grpc, GRPC),
        (repository.write_for_images, IMAGES),
    ):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write(folder / "models")
            Image.new("RGB", (64, 48), (10, 240, 30)).save(folder / "green.png")
            (folder / "blue.ppm").write_text("P3 1 1 255 10 30 240")
            with ortsite(folder / "data", "--processes", "1", *FLAGS) as server:
                addresses = {name: f"127.0.0.1:{server.port(name)}" for name in ("http", "grpc")}
                results += [
                    run(each, programs, folder, addresses, environment) for each in examples
                ]
    print(f"{sum(results)} of {len(results)} ran as expected")
    raise SystemExit(not all(results))


main()
