"""Cohere's SDK and Hugging Face's InferenceClient, against tiny text models in a real server."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from huggingface_hub import InferenceClient

from tests.support import heads
from tests.support.clients import ok
from tests.support.models import zipped


@pytest.fixture(scope="module")
def reranker(api):
    return heads.serve(api, heads.reranker())


def client_of(server, name):
    return InferenceClient(f"{server.url}/models/{name}", api_key=server.key)


def test_inference_client_classifies(server, api):
    client = client_of(server, heads.serve(api, heads.moods()))
    assert [each.label for each in client.text_classification("g g c")] == ["glad", "cross", "calm"]
    (best,) = client.text_classification("c c", top_k=1, function_to_apply="none")
    assert (best.label, best.score) == ("cross", 2)


def test_inference_client_finds_entities(server, api):
    client = client_of(server, heads.serve(api, heads.tagger()))
    (entity,) = client.token_classification("😀 p q o")
    assert (entity.entity_group, entity.word, entity.start, entity.end) == ("PER", "p q", 2, 5)
    options = {"aggregation_strategy": "none", "ignore_labels": ["B-PER"], "stride": 2}
    assert [each.entity for each in client.token_classification("p q o", **options)] == [
        "I-PER",
        "O",
    ]


def test_inference_client_scores_documents(server, reranker):
    client = client_of(server, reranker)
    assert client.sentence_similarity("q", ["q", "a"]) == pytest.approx([0.5, 1], abs=1e-4)
    assert client.text_classification("q")[0].score == 0.5


def test_many_callers_pairs_share_runs_and_keep_their_scores(api):
    preset = api.preset(max_batch_size=8, max_batch_wait_ms=20)
    name, counts = api.serve(zipped(heads.reranker()), preset=preset), [*range(8)] * 8

    def score(count):
        inputs = {"query": "z", "texts": ["a " * count]}
        return ok(heads.call(api, name, inputs, raw_scores=True))[0]["score"]

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(score, counts)) == [10 * count - 1 for count in counts]
    (found,) = ok(api.get(f"/v2/models/{name}/stats"))["model_stats"]
    assert found["execution_count"] < len(counts) / 2
