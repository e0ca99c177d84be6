"""The baseline: the FastAPI server that a team would write by hand. It checks nothing at all."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from fastapi import FastAPI, Request, Response

from benchmarks.bare import open_bare
from inference.schema.element_types import BY_RUNTIME_NAME

app = FastAPI(openapi_url=None)


@cache
def _load(model: str) -> tuple[Any, dict[str, Any], list[str]]:
    path = Path(os.environ["MODEL_DIR"], model, "1", "model.onnx")
    session = open_bare(path, threads=1, device=os.environ["DEVICE"])
    dtypes = {
        each.name: BY_RUNTIME_NAME[each.type[len("tensor(") : -1]].dtype
        for each in session.get_inputs()
    }
    return session, dtypes, [each.name for each in session.get_outputs()]


@app.post("/api/sessions/{model}/{version}")
async def run(request: Request) -> Response:
    session, dtypes, names = _load(request.path_params["model"])
    sent = orjson.loads(await request.body())
    outputs = session.run(names, {name: np.array(sent[name], dtypes[name]) for name in dtypes})
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
    text = orjson.dumps(dict(zip(names, outputs, strict=True)), np.ndarray.tolist, options)
    return Response(text, media_type="application/json")
