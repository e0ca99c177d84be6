"""What "Optimise" gains for ResNet-50 and MiniLM, from the request's bytes to the reply's."""

import io
import random
import statistics
import subprocess
import sys
import time
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import numpy as np
from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]
from PIL import Image

from benchmarks import load, models, report, servers
from benchmarks.cases import Request
from benchmarks.comparison import CONNECTIONS, wait_until_idle
from benchmarks.inputs.texts import sentences
from benchmarks.scale import Row, client_for
from inference.codecs.json.writer import dumps
from inference.schema.comparison import compare

ORIGINAL, OPTIMISED = LABELS = "1", "2"
LEAST_COSINE = 0.97  # as in `ortsite tune`
GIVEN_PHOTOS, GIVEN_TEXTS, FRESH = 32, 128, 40
TRIAL_SECONDS = 1
# Without one of these, a CPU multiplies 8-bit integers hardly faster than floats.
INT8_FEATURES = ("AVX512VNNI", "ASIMDDP")


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    target: float
    files: Sequence[tuple[str, bytes]]  # for the job
    fresh: Sequence[bytes]  # inputs that the job does not see
    request: Callable[[str, bytes], Request]  # from a label and an input
    outputs: Callable[[Any], Any]  # from a reply
    has_classes: bool


def crops(count: int) -> list[bytes]:
    """Cuts JPEGs of 256 by 256 out of the two sample photos. Many show no class clearly."""
    chance, found = random.Random(0), []
    for number in range(count):
        image = Image.open(io.BytesIO(models.photo(("china", "flower")[number % 2])))
        edge = chance.randint(256, image.height)
        left, top = (chance.randint(0, side - edge) for side in image.size)
        crop = image.crop((left, top, left + edge, top + edge)).resize((256, 256))
        crop.save(file := io.BytesIO(), "JPEG", quality=90)
        found.append(file.getvalue())
    return found


def _cases() -> Iterator[Case]:
    photos, texts = crops(GIVEN_PHOTOS + FRESH), sentences(GIVEN_TEXTS + FRESH)
    yield Case(
        "resnet50",
        "ResNet-50",
        2.5,
        [(f"{at}.jpg", each) for at, each in enumerate(photos[FRESH:])],
        photos[:FRESH],
        lambda label, photo: Request(f"/api/sessions/resnet50/{label}", photo),
        lambda reply: reply["output"][0],
        has_classes=True,
    )
    yield Case(
        "minilm",
        "MiniLM",
        1.7,
        [("texts.txt", "\n".join(texts[FRESH:]).encode())],
        [each.encode() for each in texts[:FRESH]],
        lambda label, text: Request(
            "/v1/embeddings", dumps({"model": f"minilm:{label}", "input": text.decode()})
        ),
        lambda reply: reply["data"][0]["embedding"],
        has_classes=False,
    )


def _optimise(api: httpx.Client, case: Case) -> Any:
    """Saves the fastest trial that is close enough, and returns it."""
    path, files = f"/api/models/{case.name}/optimisations", [("file", each) for each in case.files]
    job = api.post(path, files=files, data={"seconds": TRIAL_SECONDS}).json()
    while not job["finished_at"]:
        time.sleep(2)
        job = api.get(f"{path}/{job['id']}").json()
    assert job["state"] == "done", job["error"]
    headings = ["Model", "Settings", "Speed-up in the engine", "Worst cosine"]
    print(report.table(headings, map(_trial_row, job["trials"])), file=sys.stderr)
    close = (
        each
        for each in job["trials"][1:]
        if each["figures"] and each["figures"]["worst_cosine"] >= LEAST_COSINE
    )
    best = max(close, key=lambda each: each["figures"]["speedup"])
    api.post(f"{path}/{job['id']}/save", json={"trial": best["trial"], "version": OPTIMISED})
    return best


def _trial_row(trial: Any) -> list[str]:
    if figures := trial["figures"]:
        cells = [f"{figures['speedup']:.2f}", f"{figures['worst_cosine']:.4f}"]
    else:
        cells = [trial["skipped"], ""]
    return [trial["form"], trial["settings"], *cells]


def _accuracy(api: httpx.Client, case: Case) -> str:
    def answers(label: str) -> np.ndarray:
        requests = (case.request(label, each) for each in case.fresh)
        return np.array([case.outputs(api.post(r.path, content=r.body).json()) for r in requests])

    found = compare([answers(ORIGINAL)], [answers(OPTIMISED)])
    classes = f", the top class agrees on {found.agreeing}" if case.has_classes else ""
    return f"the worst cosine is {found.cosine:.4f}{classes}"


def _rate(server: servers.Ortsite, case: Case, label: str, seconds: float) -> float:
    requests = [case.request(label, each) for each in case.fresh]
    by_line = not case.has_classes  # A photo has line ends in it, and each costs the same.
    body = b"\n".join(each.body for each in requests) if by_line else requests[0].body
    request, headers = Request(requests[0].path, body), {"Authorization": f"Bearer {server.key}"}
    wait_until_idle()
    return load.wrk(server.url, request, headers, CONNECTIONS, seconds, by_line=by_line).rate


def measure_optimising(model_dir: Path, folder: Path, seconds: float, rounds: int) -> Iterator[Row]:
    data, export = folder / "data", folder / "resnet50.zip"
    with zipfile.ZipFile(export, "w") as archive:
        for name, content in models.resnet_files(model_dir, 50).items():
            archive.writestr(name, content)
    environment = servers.clean_environment({"CUDA_VISIBLE_DEVICES": ""})
    for name, source in (("resnet50", str(export)), ("minilm", "hf:Xenova/all-MiniLM-L6-v2")):
        add = [*servers.ORTSITE, "add", name, ORIGINAL, source, "--data-dir", str(data)]
        subprocess.run(add, env=environment, check=True, capture_output=True)
    has_int8 = any(__cpu_features__.get(name) for name in INT8_FEATURES)
    yield "The CPU has AVX-512 VNNI, or Arm's dot product", "yes" if has_int8 else "no"
    with servers.ortsite(data, environment=environment) as server, client_for(server) as api:
        for case in _cases():
            started, best = time.monotonic(), _optimise(api, case)
            yield f"{case.title}: seconds to optimise and save", f"{time.monotonic() - started:.0f}"
            yield f"{case.title}: the fastest trial", f"{best['form']}, {best['settings']}"
            yield f"{case.title}: on {FRESH} inputs that the job did not see", _accuracy(api, case)
            for label in LABELS:  # Each worker loads it, and tries its mask.
                _rate(server, case, label, 1)
            turns = [[_rate(server, case, each, seconds) for each in LABELS] for _ in range(rounds)]
            before, after = map(statistics.median, zip(*turns, strict=True))
            yield (
                f"{case.title}: requests a second from {CONNECTIONS} callers, before and after",
                f"{before:.1f}, {after:.1f}",
            )
            yield f"{case.title}: the ratio, whose target is {case.target}", f"{after / before:.2f}"
