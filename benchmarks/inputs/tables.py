"""Rows of a table, beside the same values as tensors."""

import json
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks import load, models
from benchmarks.cases import Request
from benchmarks.comparison import CONNECTIONS
from benchmarks.inputs.timing import Bench, Rival, Turn


def tables(bench: Bench) -> Iterator[list[str]]:
    bench.add("columns", models.ensure(bench.model_dir, "columns"))
    ours = bench.endpoint("/api/sessions/columns/1")

    def turn(body: bytes) -> Turn:
        """These are so quick that only wrk can send enough of them."""
        request = Request(ours.path, body)
        return Turn(
            load.wrk(bench.server.url, request, ours.headers, CONNECTIONS, bench.seconds).rate
        )

    names = [f"column{at}" for at in range(models.COLUMNS)]
    for count in (1, 100):
        cells = np.random.default_rng(0).random((count, len(names))).round(6)
        tensors = json.dumps(dict(zip(names, cells.T[..., None].tolist(), strict=True))).encode()
        forms = {
            "records": [dict(zip(names, row, strict=True)) for row in cells.tolist()],
            "split": {"columns": names, "data": cells.tolist()},
        }
        for form, value in forms.items():
            body = json.dumps(value).encode()
            np.testing.assert_allclose(np.ravel(ours.call(body)["output"]), cells.sum(1), rtol=1e-5)
            rival = Rival("our own tensors", partial(turn, tensors))
            case = f"{count} by {len(names)} cells, as {form}"
            yield from bench.rows(case, "columns", CONNECTIONS, partial(turn, body), rival)
