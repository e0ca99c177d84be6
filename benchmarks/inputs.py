"""Texts, photos and table rows, from the request's bytes to the reply's."""

import io
import json
import random
import re
import statistics
import subprocess
import time
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

import httpx
import numpy as np
from PIL import Image

from benchmarks import bare, load, models, servers
from benchmarks.cases import Request
from benchmarks.comparison import CONNECTIONS, wait_until_idle
from benchmarks.scale import client_for
from inference.codecs.json.writer import dumps
from inference.system.resources import usable_cpus

HEADINGS = ["Case", "Connections", "Requests a second", "Beside", "Its rate", "Ratio", "In the run"]
REFERENCE_PYTHON = servers.ROOT / ".bench" / "reference" / "bin" / "python"
# The photo is resized, where a size is given: to ImageNet's usual one, and to a phone's.
PHOTO_CASES = (
    ("resnet50", None, CONNECTIONS),
    ("resnet18", None, CONNECTIONS),
    ("resnet18", None, 1),
    ("resnet18", (500, 375), CONNECTIONS),
    ("resnet18", (4032, 3024), CONNECTIONS),
)

Rate = Callable[[], float]


def sentences(count: int) -> list[str]:
    """Takes them from Python's language reference, where they have from a few words to dozens."""
    text = " ".join(" ".join(topics[name].split()) for name in sorted(topics))
    found = sorted(set(re.findall(r"(?<=\. )[A-Z][^.*=+|]{10,600}\.(?= [A-Z])", text)))
    return random.Random(0).sample(found, count)


@dataclass
class Inputs:
    server: servers.Ortsite
    api: httpx.Client
    seconds: float
    rounds: int

    def rate(self, url: str, request: Request, connections: int) -> float:
        key = {"Authorization": f"Bearer {self.server.key}"} if url == self.server.url else {}
        return load.wrk(url, request, key, connections, self.seconds).rate

    def slow_rate(self, url: str, request: Request, connections: int) -> float:
        """wrk would not count the requests that are under way at its end, and here that shows."""

        def call(_: int) -> None:
            self.api.post(url + request.path, content=request.body, headers=request.headers)

        started, calls = time.perf_counter(), 2 + 2 * connections
        with ThreadPoolExecutor(connections) as pool:
            list(pool.map(call, range(calls)))
        return calls / (time.perf_counter() - started)

    def ours(self, request: Request, connections: int) -> Rate:
        return partial(self.rate, self.server.url, request, connections)

    def row(self, case: str, model: str, connections: int, rates: dict[str, Rate]) -> list[str]:
        """`rates` has ours, and then what it is compared with. They take turns."""
        before, found = self._stages(model), {name: list[float]() for name in rates}
        for _ in range(self.rounds):
            for name, rate in rates.items():
                wait_until_idle()
                found[name].append(rate())
        ours, theirs = map(statistics.median, found.values())
        spent = self._stages(model) - before
        figures = f"{ours:,.4g}", list(rates)[1], f"{theirs:,.4g}", f"{ours / theirs:.2f}"
        return [case, str(connections), *figures, f"{spent[1] / spent.sum():.0%}"]

    def _stages(self, model: str) -> np.ndarray:
        counted = self.api.get(f"/v2/models/{model}/stats").json()["model_stats"][0]
        stages = ("compute_input", "compute_infer", "compute_output")
        return np.array([counted["inference_stats"][name]["ns"] for name in stages])

    def texts(self, peer: str) -> Iterator[list[str]]:
        for count, connections in ((256, 1), (256, 4), (1, 1), (1, CONNECTIONS)):
            body = dumps({"model": "minilm", "input": sentences(count)})
            request = Request("/v1/embeddings", body, {"Content-Type": "application/json"})
            replies = (
                self.api.post(url + request.path, content=body, headers=request.headers)
                for url in (self.server.url, peer)
            )
            ours, theirs = (
                np.array([each["embedding"] for each in reply.json()["data"]]) for reply in replies
            )
            assert (ours * theirs).sum(1).min() > 0.9999
            measure = self.slow_rate if count > 1 else self.rate
            rates: dict[str, Rate] = {
                "ortsite": partial(measure, self.server.url, request, connections),
                "sentence-transformers": partial(measure, peer, request, connections),
            }
            yield self.row(f"{count} sentence{'s' * (count > 1)}", "minilm", connections, rates)

    def photos(self, model_dir: Path) -> Iterator[list[str]]:
        tensors = {"input": np.zeros((1, *models.IMAGE), np.float32)}
        for name, size, connections in PHOTO_CASES:
            model = models.ensure(model_dir, name)
            photo, image = models.photo("flower"), Image.open(io.BytesIO(models.photo("flower")))
            if size:
                image.resize(size).save(buffer := io.BytesIO(), "JPEG", quality=90)
                photo = buffer.getvalue()
            request = Request(f"/api/sessions/{name}/1?top=5", photo, {})
            (best, *_), *_ = self.api.post(request.path, content=photo).json()["predictions"]
            assert best["index"] == _top_class(model, photo), best
            split = (usable_cpus(), 1) if connections > 1 else (1, usable_cpus())
            rates: dict[str, Rate] = {
                "ortsite": self.ours(request, connections),
                "the bare runtime": partial(bare.bare_rate, model, tensors, self.seconds, *split),
            }
            case = "{}, a JPEG of {} by {}, {} KB".format(
                name, *(size or image.size), len(photo) // 1000
            )
            yield self.row(case, name, connections, rates)

    def tables(self) -> Iterator[list[str]]:
        names = [f"column{at}" for at in range(models.COLUMNS)]
        for count in (1, 100):
            cells = np.random.default_rng(0).random((count, len(names))).round(6)
            forms = {
                "tensors": dict(zip(names, cells.T[..., None].tolist(), strict=True)),
                "records": [dict(zip(names, row, strict=True)) for row in cells.tolist()],
                "split": {"columns": names, "data": cells.tolist()},
            }
            path = "/api/sessions/columns/1"
            requests = {name: Request(path, json.dumps(forms[name]).encode(), {}) for name in forms}
            for form in ("records", "split"):
                sums = self.api.post(path, content=requests[form].body).json()["output"]
                np.testing.assert_allclose(np.ravel(sums), cells.sum(1), rtol=1e-5)
                rates = {
                    form: self.ours(requests[form], CONNECTIONS),
                    "our own tensors": self.ours(requests["tensors"], CONNECTIONS),
                }
                case = f"{count} by {len(names)} cells, as {form}"
                yield [*self.row(case, "columns", CONNECTIONS, rates)[:-1], ""]


def _top_class(model: Path, photo: bytes) -> int:
    """Asks the bare runtime, after ImageNet's usual preprocessing of a wide photo."""
    original = Image.open(io.BytesIO(photo))
    image = original.resize((256 * original.width // original.height, 256))
    left, top = ((side - 224) // 2 for side in image.size)
    pixels = np.asarray(image)[top : top + 224, left : left + 224] / 255
    scaled = ((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).astype(np.float32)
    outputs = bare.expected_outputs(model, {"input": scaled.transpose(2, 0, 1)[None]})
    return int(outputs["output"].argmax())


def measure_inputs(model_dir: Path, folder: Path, seconds: float, rounds: int) -> list[list[str]]:
    if not REFERENCE_PYTHON.exists():
        raise SystemExit("this needs sentence-transformers: use `make bench-inputs`")
    data = folder / "data"
    sources = {
        "minilm": "hf:Xenova/all-MiniLM-L6-v2",
        "columns": models.ensure(model_dir, "columns"),
    }
    for depth in (18, 50):
        sources[f"resnet{depth}"] = export = folder / f"{depth}.zip"
        with zipfile.ZipFile(export, "w") as archive:
            for name, content in models.resnet_files(model_dir, depth).items():
                archive.writestr(name, content)
    for name, source in sources.items():
        command = [*servers.ORTSITE, "add", name, "1", str(source), "--data-dir", str(data)]
        subprocess.run(command, env=servers.clean_environment(), check=True, capture_output=True)
    app = "benchmarks.sentence_server:app"
    with (
        servers.ortsite(data) as server,
        servers.uvicorn(app, 1, {}, folder / "log", str(REFERENCE_PYTHON)) as peer,
        client_for(server) as api,
    ):
        inputs = Inputs(server, api, seconds, rounds)
        return [*inputs.photos(model_dir), *inputs.texts(peer), *inputs.tables()]
