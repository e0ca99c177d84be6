"""python -m tests.triton_examples CLONE, for a clone of triton-inference-server/client."""

import os
import shlex
import subprocess
import sys
import tempfile
from argparse import ArgumentParser
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from benchmarks.servers import ortsite
from tests.triton_examples import repository


class Example(NamedTuple):
    command: str  # in which {http} and {grpc} are the server's addresses
    prints: str = "PASS"
    succeeds: bool = True


SIMPLE = [
    Example("simple_http_infer_client.py -u {http}"),
    Example(
        "simple_http_infer_client.py -u {http} --request-compression-algorithm gzip "
        "--response-compression-algorithm deflate"
    ),
    Example("simple_http_async_infer_client.py -u {http}"),
    Example("simple_http_aio_infer_client.py -u {http}"),
    Example("simple_http_string_infer_client.py -u {http}"),
    Example("simple_http_health_metadata.py -u {http}", "'simple'"),
    Example("memory_growth_test.py -i http -r 20", ""),
    Example("simple_http_shm_client.py -u {http}", "shared memory is not supported", False),
    Example("simple_http_sequence_sync_infer_client.py -u {http}", "sequences are not", False),
    # This ends by unloading the model.
    Example("simple_http_model_control.py -u {http}"),
]
IMAGES = [
    Example(
        "image_client.py -u {http} -m densenet_onnx -c 3 -s INCEPTION green.png", "(1) = green"
    ),
    Example("image_client.py -u {http} -m inception_onnx -b 4 -a green.png", "(1) = green"),
    Example("image_client.py -u {http} -m inception_onnx -x 1 -s VGG green.png", "(1) = green"),
    Example("ensemble_image_client.py -u {http} blue.ppm", "(2) = blue"),
]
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
