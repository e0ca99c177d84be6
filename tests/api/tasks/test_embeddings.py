"""What /v1/embeddings takes and refuses."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support import models
from tests.support.clients import Api, ok, refused
from tests.support.text import embed, state, vectors, words


def test_a_preset_merges_the_texts_of_different_callers(api):
    preset = api.preset(max_batch_size=4, max_batch_wait_ms=10_000)
    name = api.serve(models.zipped(models.words() | models.sentence_files()), preset=preset)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda text: vectors(embed(api, name, text)), "abcd"))
    assert found == [[[at, 1]] for at in (1, 2, 3, 4)]
    (counts,) = ok(api.get(f"/v2/models/{name}/stats"))["model_stats"]
    assert (counts["inference_count"], counts["execution_count"]) == (4, 1)


@pytest.mark.parametrize("options", [{"mask": False}, {"shape": (1, "S")}, {"shape": ("N", 6)}])
def test_models_with_no_mask_or_with_fixed_axes(api, options):
    name = words(api, models.sentence_files(), **options)
    assert vectors(embed(api, name, ["a c", "z", "d d d", "e"])) == [
        [2, 1],
        [26, 1],
        [4, 1],
        [5, 1],
    ]


@pytest.fixture(scope="module")
def name(api):
    return words(api, models.sentence_files())


@pytest.mark.parametrize(
    ("fields", "word"),
    [
        ({"input": [[1, 2]]}, "check_embedding_ctx_length"),
        ({"input": []}, "1 to 2048"),
        ({"input": ["a"] * 2049}, "1 to 2048"),
        ({"input": ["a", None]}, "input[1]"),
        ({"input": ["a", "\ud800"]}, "input[1]"),
        ({"input": ["a", " "]}, "input[1] has no tokens"),
        ({"input": None}, "input: expected a string or an array of strings"),
        ({"dimensions": 3}, "the model's 2"),
        ({"truncation": True}, "did you mean 'truncate'"),
    ],
)
def test_a_bad_request_names_its_cause(api, name, fields, word):
    body = json.dumps({"model": name, "input": "a", **fields})
    refused(api.post("/v1/embeddings", content=body), 400, word)


def test_keys_limits_and_metrics_apply(site, api, name):
    own = words(api, models.sentence_files())
    with Api(site.url, site.new_key("infer", own)) as limited:
        assert embed(limited, own, ["a", "b"]).headers["X-Model-Version"] == "1"
        refused(embed(limited, name, "a"), 403)
        refused(limited.get(f"/v1/models/{name}"), 403)
        assert {each["id"].partition(":")[0] for each in ok(limited.get("/v1/models"))["data"]} == {
            own
        }
        refused(state(limited, own, pooling="cls"), 403)
    refused(embed(api, own, "a " * 2**23), 413, "16 MiB")
    refused(embed(api, own, "a " * 9), 400, "8 tokens")
    metrics = api.get("/metrics").text
    assert f'ortsite_rows_total{{model="{own}",version="1"}} 2.0' in metrics
    assert f'ortsite_requests_total{{model="{own}",status="400",version="1"}} 1.0' in metrics


def test_user_is_reported_as_ignored(api, name):
    assert embed(api, name, "a", user="ann").headers["X-Ignored"] == "user"
    assert "X-Ignored" not in embed(api, name, "a").headers


@pytest.mark.parametrize("isolate", [False, True])
def test_a_model_that_ignores_its_mask_gives_each_text_its_own_embedding(api, isolate):
    nodes = [
        models.node("Gather", "table input_ids", "tokens"),
        models.node("ReduceMean", "tokens axes", "context"),
        models.node("Add", "tokens context", "last_hidden_state"),
    ]
    leaky = models.build(
        nodes,
        [models.tensor(name, ["N", "S"], models.INT64) for name in ("input_ids", "attention_mask")],
        [models.tensor("last_hidden_state", ["N", "S", 1])],
        table=np.arange(27, dtype=np.float32)[:, None],
        axes=[1],
    )
    files = models.words() | models.sentence_files() | {"model.onnx": leaky}
    preset = api.preset(max_batch_size=3, max_batch_wait_ms=50, isolate=isolate)
    name, texts = api.serve(models.zipped(files), preset=preset), ["a", "b b b", "c c"]
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda text: vectors(embed(api, name, text))[0], texts))
    assert found == vectors(embed(api, name, texts)) == [[2], [4], [6]]
