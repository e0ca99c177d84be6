"""make test-gpu: tries this machine's GPU, and writes one report that can be sent to us."""

import getpass
import os
import platform
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path

import psutil
import pynvml

from benchmarks import servers
from inference.system.resources import usable_cpus
from inference.wording import size_text

# In seconds from the start: when doctor, the tests and the benchmark are stopped if need be.
ENDS, SHORT_ENDS = (60, 300, 570), (40, 140, 210)
STOPPING_SECONDS = 15
PACKAGES = re.compile(r"onnx|nvidia|numpy|gunicorn$|django$", re.IGNORECASE)


def parse_arguments() -> Namespace:
    parser = ArgumentParser("make test-gpu", description="It takes at most ten minutes.")
    parser.add_argument("--short", action="store_true", help="about three minutes")
    parser.add_argument("--only", choices=("tests", "benchmark"))
    parser.add_argument("--output", type=Path, default=Path("gpu-report.md"), metavar="FILE")
    parser.add_argument("cases", nargs="*", metavar="CASE", help="as for `make bench`")
    return parser.parse_args()


def describe_machine() -> str:
    try:
        pynvml.nvmlInit()
        driver = pynvml.nvmlSystemGetDriverVersion()
    except pynvml.NVMLError as error:
        driver = f"unknown ({error})"
    packages = {
        f"{each.name} {each.version}" for each in distributions() if PACKAGES.match(each.name)
    }
    lines = [
        f"{platform.system()} {platform.release()}, {platform.machine()}",
        f"{usable_cpus()} usable CPUs, {size_text(psutil.virtual_memory().total)} of memory",
        f"NVIDIA's driver: {driver}",
        *sorted(packages),
    ]
    return "\n".join(lines)


def without_private_words(text: str) -> str:
    """The runtime's errors name the host, and a failed test shows its server's log."""
    text = re.sub(r"\bort_[0-9a-f]{8}\w*", "KEY", text)
    text = re.sub(r"(Bearer |Password: +|hostname=)\S+", r"\1REMOVED", text)
    for folder, name in ((servers.ROOT, "."), (Path.home(), "~")):
        text = re.sub(rf"{re.escape(str(folder))}\b", name, text) if folder.name else text
    text = re.sub(rf"\b{re.escape(socket.gethostname())}\b", "HOST", text)
    with suppress(KeyError, OSError):  # A container's user may have no name.
        text = text.replace(f"pytest-of-{getpass.getuser()}", "pytest")
    return text


def run_until(ends: float, command: Sequence[str]) -> tuple[bool, str]:
    """Returns whether it has succeeded, and its output. One that is stopped says how far it got."""
    environment = servers.clean_environment({"ORTSITE_TEST_REQUIRE": "gpu", "COLUMNS": "140"})
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            command, stdout=log, stderr=log, env=environment, cwd=servers.ROOT, process_group=0
        )
        ending = ""
        try:
            process.wait(max(1, ends - time.monotonic()))
        except subprocess.TimeoutExpired:
            ending = "\nIt was stopped, as its time was up."
            process.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOPPING_SECONDS)
        finally:
            with suppress(ProcessLookupError):  # Nothing of it may go on holding the GPU.
                os.killpg(process.pid, signal.SIGKILL)
        log.seek(0)
        return process.wait() == 0 and not ending, log.read().strip() + ending


def main() -> None:
    arguments, started = parse_arguments(), time.monotonic()
    arguments.output.write_text("# ortsite on a GPU\n")

    def add(title: str, text: str) -> None:
        section = without_private_words(f"\n## {title}\n\n```text\n{text}\n```\n")
        print(section, end="", flush=True)
        with arguments.output.open("a") as file:
            file.write(section)

    add("Machine", describe_machine())
    has_failed = False
    with tempfile.TemporaryDirectory() as data:
        testing = "pytest tests/gpu -m gpu -v --tb=short --durations=5 -p no:cacheprovider"
        timing = "benchmarks --device cuda --only json+binary+bare"
        timing += " --seconds 2 --rounds 1" if arguments.short else " --seconds 5"
        parts = {
            "doctor": [*servers.ORTSITE, "doctor", "--data-dir", data],
            "tests": [sys.executable, "-m", *testing.split()],
            "benchmark": [sys.executable, "-m", *timing.split(), *arguments.cases],
        }
        for (name, command), end in zip(
            parts.items(), SHORT_ENDS if arguments.short else ENDS, strict=True
        ):
            if name != "doctor" and arguments.only not in (None, name):
                continue
            began = time.monotonic()
            has_passed, output = run_until(started + end, command)
            lacks_gpu = name == "doctor" and "cuda:0: works" not in output
            has_failed |= lacks_gpu or not has_passed
            verdict = "done" if has_passed and not lacks_gpu else "FAILED"
            add(f"{name.title()}: {verdict} in {time.monotonic() - began:.0f} s", output)
            if lacks_gpu:
                break
    print(f"\nThe report is in {arguments.output}. It has no keys or host names.")
    raise SystemExit(has_failed)


if __name__ == "__main__":
    main()
