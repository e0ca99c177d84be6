"""Calls that embed text, and the tiny model that they are tried on."""

from tests.support import models
from tests.support.clients import ok


def embed(api, name, texts, **fields):
    return api.post("/v1/embeddings", json={"model": name, "input": texts, **fields})


def vectors(reply):
    return [each["embedding"] for each in ok(reply)["data"]]


def state(api, name, version="1", **settings):
    return api.patch(f"/api/models/{name}/versions/{version}", json={"text": settings})


def words(api, *files, **options):
    merged = {name: content for each in files for name, content in each.items()}
    return api.serve(models.zipped(models.words(**options) | merged))
