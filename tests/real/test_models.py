"""Each real model goes from `hf:` to a right answer, on a real server."""

import re

import numpy as np
import pytest

from benchmarks.converted import REPOSITORIES
from tests.support import real, samples
from tests.support.clients import Api, ok
from tests.support.text import embed, vectors

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def api(server):
    with Api(server.url, server.key) as client:
        yield client


@pytest.mark.parametrize("model", REPOSITORIES)
def test_a_repository_is_converted_to_a_graph_that_may_be_batched(server, api, model):
    name = real.add(server, model)
    version = ok(api.get(f"/api/models/{name}/versions/1"))
    assert re.fullmatch(
        rf"hf:{REPOSITORIES[model]}@[0-9a-f]{{40}}:model.safetensors", version["source"]
    )
    # The proof cannot follow the sizes that DETR works out from an image's own.
    assert (version["unproved_because"] is None) == (model != "detr")
    ok(api.delete(f"/api/models/{name}?force=true"), 204)


def test_a_converted_embedder_gives_sentence_transformers_vectors(server, api):
    found = vectors(embed(api, real.add(server, "minilm"), samples.TEXTS, truncate=True))
    np.testing.assert_allclose(found, np.load(samples.REFERENCE)["embeddings"], atol=1e-5)
