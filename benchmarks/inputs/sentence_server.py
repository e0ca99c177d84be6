"""The embedding server that a team would write: FastAPI and sentence-transformers' defaults."""

from typing import Any

from fastapi import FastAPI
from pydantic import BaseModel
from sentence_transformers import SentenceTransformer

app = FastAPI(openapi_url=None)
model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")


class Texts(BaseModel):
    input: list[str]


@app.post("/")
def embed(texts: Texts) -> dict[str, Any]:
    rows = model.encode(texts.input).tolist()
    return {"data": [{"index": at, "embedding": row} for at, row in enumerate(rows)]}
