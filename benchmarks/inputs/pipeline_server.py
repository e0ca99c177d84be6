"""The server that a team would write for a text task: FastAPI and a transformers pipeline."""

import os
from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from transformers import pipeline

app = FastAPI(openapi_url=None)
run = pipeline(os.environ["TASK"], os.environ["REPOSITORY"], device="cpu")


class Call(BaseModel):
    inputs: str | list[str]
    parameters: dict[str, Any] = {}


def _plain(value: Any) -> Any:
    """A token classifier's scores are NumPy's, which FastAPI cannot write."""
    if isinstance(value, list):
        return [_plain(each) for each in value]
    return value | {"score": float(value["score"])}


@app.post("/")
def answer(call: Call) -> Any:
    return _plain(run(call.inputs, **call.parameters))
