"""text-embeddings-inference's routes: their defaults, replies and errors."""

import json

import numpy as np
import pytest

from inference.errors import Overloaded
from inference.lifecycle.health import WorkerHealth
from inference.serving.admission import Admission
from inference.serving.data_plane import DataPlane
from tests.support import heads, models
from tests.support.clients import Api, eventually, new_name, ok
from tests.support.text import state, words

LONG = "a " * 8 + "z " * 8
HEALTH = "/models/{}/health"


@pytest.fixture(scope="module")
def names(api):
    prompts = {"config_sentence_transformers.json": json.dumps({"prompts": {"query": "g "}})}
    return {
        "embedder": words(api, models.sentence_files(), prompts),
        "reranker": heads.serve(api, heads.reranker()),
        "classifier": heads.serve(api, heads.moods()),
        "tagger": heads.serve(api, heads.tagger()),
        "tensors": api.serve(models.times(2)),
    }


@pytest.fixture(scope="module")
def post(api, names):
    def post(kind, route, **body):
        return api.post(f"/models/{names[kind]}/{route}", content=json.dumps(body))

    return post


def fails(reply, status, error_type, word):
    error = reply.json()
    assert (reply.status_code, error.keys()) == (status, {"error", "error_type"}), error
    assert error["error_type"] == error_type
    assert word in error["error"]


def test_embed_normalises_and_truncates_by_default(post):
    found = ok(post("embedder", "embed", inputs=["b d", LONG]))
    np.testing.assert_allclose(found, [[3, 1] / np.hypot(3, 1), [0.5**0.5] * 2], rtol=1e-6)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"inputs": "b d"}, [[3, 1]]),
        ({"inputs": LONG, "truncation_direction": "Left"}, [[26, 1]]),
        ({"inputs": LONG, "truncation_direction": "right", "truncate": None}, [[1, 1]]),
        ({"inputs": "a", "prompt_name": "query"}, [[4, 1]]),
        ({"inputs": ["b", "c"], "dimensions": 1}, [[2], [3]]),
        ({"inputs": [2, 4]}, [[3, 1]]),
        ({"inputs": [[2], [26] + [1] * 8], "truncation_direction": "left"}, [[2, 1], [1, 1]]),
        ({"inputs": [1], "prompt_name": "query"}, [[4, 1]]),
    ],
)
def test_embed_applies_its_options(post, body, expected):
    assert ok(post("embedder", "embed", normalize=False, **body)) == expected


def test_an_unknown_key_is_reported(post):
    assert post("embedder", "embed", inputs="a", colour=1).headers["X-Ignored"] == "colour"


def test_embed_all_gives_each_token_s_vector_without_padding(post):
    found = ok(post("embedder", "embed_all", inputs=["c", "a b"]))
    assert found == [[[3, 1]], [[1, 1], [2, 1]]]


def test_similarity_is_the_cosine_with_the_source(post):
    inputs = {"source_sentence": "a", "sentences": ["c", "a"]}
    found = ok(post("embedder", "similarity", inputs=inputs, parameters=None))
    np.testing.assert_allclose(found, [4 / 20**0.5, 1], rtol=1e-6)


@pytest.mark.parametrize("route", ["v1/embeddings", "embeddings"])
def test_openai_s_form_needs_no_model_and_has_its_own_errors(post, route):
    reply = post("embedder", route, input=LONG, model="text-embedding-3-small")
    np.testing.assert_allclose(ok(reply)["data"][0]["embedding"], [0.5**0.5] * 2, rtol=1e-6)
    assert (reply.json()["usage"]["total_tokens"], reply.headers["X-Ignored"]) == (8, "model")
    error = ok(post("embedder", route, input=[]), 400)
    assert (error["code"], error["type"], "input" in error["message"]) == (400, "Empty", True)
    assert error["error_type"] == "Empty"
    assert "another vocabulary" in ok(post("embedder", route, input=[[1]]), 422)["message"]


def test_rerank_sorts_and_gives_sigmoids_whatever_the_files_say(api, post):
    body = {"query": "c", "texts": ["z", "b", "c"]}
    raw = ok(post("reranker", "rerank", **body, raw_scores=True, return_text=True))
    assert raw == [
        {"index": 1, "score": 1, "text": "b"},
        {"index": 2, "score": 0, "text": "c"},
        {"index": 0, "score": -10, "text": "z"},
    ]
    name = heads.serve(api, heads.reranker(sbert_ce_default_activation_function="torch.Identity"))
    for path in (f"/models/{name}/rerank", f"/models/{name}"):
        assert ok(api.post(path, json=body))[1] == {"index": 2, "score": 0.5}


@pytest.mark.parametrize(("side", "score"), [("right", 80), ("left", -80)])
def test_rerank_truncates_by_default(post, side, score):
    body = {"query": "c", "texts": [LONG], "raw_scores": True, "truncation_direction": side}
    assert ok(post("reranker", "rerank", **body)) == [{"index": 0, "score": score}]


def test_predict_takes_two_strings_as_a_pair_and_arrays_as_a_batch(post):
    def best(inputs):
        found = ok(post("classifier", "predict", inputs=inputs, raw_scores=True))
        return (
            found[0]["score"]
            if isinstance(found[0], dict)
            else [each[0]["score"] for each in found]
        )

    assert [best("g"), best(["g"]), best(["c", "g"]), best("g " * 20)] == [1, 1, 10, 10]
    assert best([["g g"], ["c", "g"]]) == [2, 10]
    scores = [each["score"] for each in ok(post("classifier", "predict", inputs="g"))]
    np.testing.assert_allclose(scores, np.array([np.e, 1, 1]) / (np.e + 2), rtol=1e-6)
    assert ok(post("reranker", "predict", inputs=["c", "c"])) == [
        {"label": "LABEL_0", "score": 0.5}
    ]


def test_tokenize_counts_bytes_and_decode_undoes_it(post):
    (found,) = ok(post("tagger", "tokenize", inputs="😀 Éb"))
    assert [list(each.values()) for each in found] == [
        [2, "[CLS]", True, None, None],
        [1, "😀", False, 0, 4],
        [8, "É", False, 5, 7],
        [31, "b", False, 7, 8],
        [3, "[SEP]", True, None, None],
    ]
    assert list(found[0]) == ["id", "text", "special", "start", "stop"]
    assert len(ok(post("tagger", "tokenize", inputs=[LONG], add_special_tokens=False))[0]) == 16
    (prompted,) = ok(post("embedder", "tokenize", inputs="a", prompt_name="query"))
    assert [each["text"] for each in prompted] == ["g", "a"]
    assert ok(post("tagger", "decode", ids=[2, 8, 31, 3])) == ["eb"]
    assert ok(post("tagger", "decode", ids=[[2, 8]], skip_special_tokens=False)) == ["[CLS] e"]


@pytest.mark.parametrize(
    ("kind", "route", "body", "expected"),
    [
        ("embedder", "embed", {"inputs": []}, (400, "Empty", "inputs")),
        ("embedder", "embed", {"inputs": ["a", ""]}, (400, "Empty", "inputs[1] cannot be empty")),
        ("embedder", "embed", {"inputs": ["a"] * 2049}, (413, "Validation", "batch size 2049")),
        ("embedder", "embed", {"inputs": LONG, "truncate": False}, (422, "Validation", "8 tokens")),
        ("embedder", "embed", {"inputs": [1] * 9, "truncate": False}, (422, "Validation", "8 tok")),
        ("embedder", "embed", {"inputs": [1, 99]}, (422, "Validation", "inputs[0][1]")),
        ("embedder", "embed", {"inputs": [[1], "a"]}, (422, "Validation", "inputs[1]")),
        ("embedder", "embed", {"inputs": "a", "dimensions": 3}, (422, "Validation", "model's 2")),
        ("embedder", "embed", {"inputs": "a", "prompt_name": "x"}, (422, "Validation", "'query'")),
        ("embedder", "embed", {"input": "a"}, (422, "Validation", "needs `inputs`")),
        ("embedder", "embed_sparse", {"inputs": "a"}, (424, "Backend", "SPLADE")),
        ("embedder", "tokenize", {"inputs": "a" * 2001}, (422, "Validation", "2000 characters")),
        ("embedder", "tokenize", {"inputs": "a" * 2**21}, (413, "Validation", "2 MiB")),
        ("embedder", "decode", {"ids": []}, (400, "Empty", "ids")),
        ("embedder", "decode", {"ids": [-1]}, (422, "Validation", "ids[0]")),
        ("reranker", "rerank", {"query": "a", "texts": []}, (400, "Empty", "texts")),
        ("reranker", "rerank", {"query": "", "texts": [""]}, (400, "Empty", "texts[0]")),
        ("classifier", "predict", {"inputs": list("abc")}, (422, "Validation", '[["a"], ["b"]]')),
        ("tensors", "tokenize", {"inputs": "a"}, (424, "Backend", "takes tensors at")),
    ],
)
def test_an_error_has_that_server_s_status_and_type(post, kind, route, body, expected):
    fails(post(kind, route, **body), *expected)


def test_bad_json_an_unknown_model_and_overload(api, names, post, monkeypatch):
    fails(api.post(f"/models/{names['embedder']}/embed", content="{"), 400, "Validation", "JSON")
    fails(api.post("/models/absent/embed", json={}), 404, "not_found_error", "'absent'")

    def refuse(*arguments):
        raise Overloaded("the model is overloaded")

    monkeypatch.setattr(Admission, "check", refuse)
    fails(post("embedder", "embed", inputs="a"), 429, "Overloaded", "overloaded")


def test_info_describes_the_version(api, names):
    found = {kind: api.get(f"/models/{name}/info") for kind, name in names.items()}
    embedder = ok(found["embedder"])
    assert embedder["model_type"] == {"embedding": {"pooling": "mean"}}
    assert (embedder["max_input_length"], embedder["model_dtype"]) == (8, "float32")
    assert embedder["served_model_name"] == f"{names['embedder']}:1"
    labels = {"id2label": {"0": "LABEL_0"}, "label2id": {"LABEL_0": 0}}
    assert ok(found["reranker"])["model_type"] == {"reranker": labels}
    assert len(ok(found["classifier"])["model_type"]["classifier"]["id2label"]) == 3
    fails(found["tensors"], 424, "Backend", "takes tensors")


def health_of_names(api, name):
    """Returns the distinct answers for a model, for its versions, and for those that are absent."""
    tried = (name, f"{name}:production", f"{name}:absent", "absent")
    return {(each.status_code, each.text) for each in map(api.get, map(HEALTH.format, tried))}


def test_health_tells_a_stranger_of_the_host_and_not_which_models_exist(site, names, monkeypatch):
    name = names["embedder"]
    with Api(site.url) as stranger:
        assert health_of_names(stranger, name) == {(200, "")}
        assert stranger.get(HEALTH.format(name), headers={"Host": "10.1.2.3"}).status_code == 200
        assert stranger.get(f"/models/{name}/info").status_code == 401
        assert stranger.post(f"/models/{name}/tokenize", json={}).status_code == 401
        monkeypatch.setattr(WorkerHealth, "why_not_ready", lambda _: "it is loading")
        assert [status for status, _ in health_of_names(stranger, name)] == [503]


def test_health_tells_a_key_of_its_own_models_only(site, api, names, monkeypatch):
    name, key = names["embedder"], {"name": new_name(), "models": [names["tagger"]]}
    with Api(site.url, ok(api.post("/api/keys", json=key), 201)["key"]) as limited:
        assert {status for status, _ in health_of_names(limited, name)} == {403}
    with Api(site.url, "ort_wrong") as wrong:
        assert health_of_names(wrong, name) == {(200, "")}
    fails(api.get(HEALTH.format("absent")), 404, "not_found_error", "'absent'")
    assert api.get(HEALTH.format(name)).status_code == 200
    monkeypatch.setattr(DataPlane, "why_unavailable", lambda *_: "it has crashed")
    fails(api.get(HEALTH.format(name)), 503, "Unhealthy", "it has crashed")


def test_keys_and_their_limits_hold_and_calls_are_counted(api, site, names):
    own = words(api, models.sentence_files())
    key = {"name": new_name(), "scope": "infer", "models": [own], "requests_per_minute": 2}
    with Api(site.url, ok(api.post("/api/keys", json=key), 201)["key"]) as limited:
        other = limited.post(f"/models/{names['embedder']}/embed", json={"inputs": "a"})
        fails(other, 403, "forbidden_error", own)
        ok(limited.post(f"/models/{own}/embed", json={"inputs": ["a", "b"]}))
        ok(limited.post(f"/models/{own}/tokenize", json={"inputs": "a"}))
        late = limited.post(f"/models/{own}/embed", json={"inputs": "a"})
    fails(late, 429, "Overloaded", "a minute")
    assert int(late.headers["Retry-After"]) > 0
    (counts,) = ok(api.get(f"/v2/models/{own}/stats"))["model_stats"]
    assert (counts["inference_count"], counts["execution_count"]) == (2, 1)


def test_splits_and_shadows_hold(api):
    name = words(api, models.sentence_files())
    alias, body = f"/api/models/{name}/aliases/production", {"inputs": "a e", "normalize": False}
    ok(api.upload(name, models.zipped(models.words()), "2"), 201)
    ok(state(api, name, "2", pooling="max", normalize=False))
    ok(api.put(alias, json={"version": "1", "shadow": {"version": "2", "percent": 100}}))

    def compared():
        ok(api.post(f"/models/{name}/tokenize", json={"inputs": "a"}))
        assert ok(api.post(f"/models/{name}/embed", json=body)) == [[3, 1]]
        results = ok(api.get(alias))["shadow"]["results"]
        return results["compared"] and (results["largest_difference"], results["failed"])

    assert eventually(compared) == (2, 0)
    split = {
        "version": "1",
        "split": {"version": "2", "percent": 50},
        "override": ["embeddings"],
    }
    ok(api.put(alias, json=split))
    replies = [api.post(f"/models/{name}/embed", json=body) for _ in range(40)]
    found = {(each.headers["X-Model-Version"], ok(each)[0][0]) for each in replies}
    assert found == {("1", 3), ("2", 5)}
