import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest

from tests.support import models, needs, samples
from tests.support.clients import Api, command, eventually, new_name, ok, refused
from tests.support.hub import hub

RECORDED = dict(np.load(samples.REFERENCE))


def embed(api, name, texts, **fields):
    return api.post("/v1/embeddings", json={"model": name, "input": texts, **fields})


def vectors(reply):
    return [each["embedding"] for each in ok(reply)["data"]]


def state(api, name, version="1", **settings):
    return api.patch(f"/api/models/{name}/versions/{version}", json={"text": settings})


def words(api, *files, **options):
    merged = {name: content for each in files for name, content in each.items()}
    return api.serve(models.zipped(models.words(**options) | merged))


@pytest.fixture(scope="module")
def minilm(server):
    needs.minilm()
    done = server.command("add", name := new_name(), "1", "hf:Xenova/all-MiniLM-L6-v2")
    assert "from 'sentence-transformers/all-MiniLM-L6-v2'" in done.stderr
    assert "It takes text" in done.stdout
    return name


@pytest.fixture(scope="module")
def client(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key=server.key, max_retries=0) as client:
        yield client


@pytest.mark.parametrize("form", [{}, {"encoding_format": "float"}], ids=["base64", "float"])
def test_openai_s_client_gets_sentence_transformers_embeddings(client, minilm, form):
    reply = client.embeddings.create(
        model=minilm, input=samples.TEXTS, extra_body={"truncate": True}, **form
    )
    found = np.array([each.embedding for each in reply.data])
    assert (found * RECORDED["embeddings"]).sum(1).min() > 0.9999
    np.testing.assert_allclose(found, RECORDED["embeddings"], atol=1e-5)
    assert [each.index for each in reply.data] == list(range(len(samples.TEXTS)))
    assert reply.model == f"{minilm}:1"


def test_one_text_its_usage_and_the_list_of_models(api, client, minilm):
    reply = client.embeddings.create(model=f"{minilm}:production", input="Hello")
    np.testing.assert_allclose(reply.data[0].embedding, RECORDED["embeddings"][0], atol=1e-5)
    assert (reply.usage.prompt_tokens, reply.usage.total_tokens) == (3, 3)
    other, listed = api.serve(models.times(2)), {each.id for each in client.models.list()}
    assert {minilm, f"{minilm}:1"} <= listed
    assert other not in listed
    assert client.models.retrieve(minilm).id == minilm
    with pytest.raises(openai.BadRequestError, match=r"no tokenizer\.json"):
        client.embeddings.create(model=other, input="Hello")
    with pytest.raises(openai.NotFoundError):
        client.embeddings.create(model="absent", input="Hello")
    with pytest.raises(openai.BadRequestError, match=r"input\[11\].*256 tokens.*truncate"):
        client.embeddings.create(model=minilm, input=samples.TEXTS)


def test_every_pooling_is_sentence_transformers(api, minilm):
    for pooling in samples.POOLINGS:
        ok(state(api, minilm, pooling=pooling, normalize=False))
        found = vectors(embed(api, minilm, samples.TEXTS[:3]))
        np.testing.assert_allclose(found, RECORDED[pooling], atol=1e-4, err_msg=pooling)
    assert ok(state(api, minilm))["adapters"]["text"]["pooling"] == "mean"


def test_a_huge_text_is_cut_as_if_all_of_it_had_been_read(api, minilm):
    texts = [samples.TEXTS[-1] * 5000, " " * 100_000 + samples.TEXTS[-1], " " * 100_000 + "Hello"]
    found = vectors(embed(api, minilm, texts, truncate=True))
    np.testing.assert_allclose(found, RECORDED["embeddings"][[-1, -1, 0]], atol=1e-5)


def test_a_quantised_model_s_embedding_does_not_depend_on_the_other_texts(server, api, minilm):
    source = "hf:Xenova/all-MiniLM-L6-v2:onnx/model_quantized.onnx"
    server.command("add", minilm, "int8", source)
    texts = ["The ferry is late.", "Nobody expects the fog.", "Tea, please."]
    together = vectors(embed(api, f"{minilm}:int8", texts))
    assert together == [vectors(embed(api, f"{minilm}:int8", text))[0] for text in texts]


def test_a_preset_merges_the_texts_of_different_callers(start):
    server = start("--processes", "1")
    preset = server.api.preset(max_batch_size=4, max_batch_wait_ms=10_000)
    name = server.api.serve(models.zipped(models.words() | models.sentence_files()), preset=preset)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda text: vectors(embed(server.api, name, text)), "abcd"))
    assert found == [[[at, 1]] for at in (1, 2, 3, 4)]
    (counts,) = ok(server.api.get(f"/v2/models/{name}/stats"))["model_stats"]
    assert (counts["inference_count"], counts["execution_count"]) == (4, 1)


def test_files_that_disagree_on_case_are_refused(api):
    tokenizer = json.loads(models.words()["tokenizer.json"])
    flags = dict.fromkeys(("clean_text", "handle_chinese_chars", "lowercase"), True)
    tokenizer["normalizer"] = {"type": "BertNormalizer", "strip_accents": None, **flags}
    for is_lower in (True, False):
        config = {"tokenizer.json": tokenizer, "tokenizer_config.json": {"do_lower_case": is_lower}}
        files = {name: json.dumps(content) for name, content in config.items()}
        reply = embed(api, words(api, models.sentence_files(), files), "C")
        assert vectors(reply) == [[3, 1]] if is_lower else refused(reply, 400, "do_lower_case")


def test_a_model_that_pools_by_itself_takes_no_other_pooling(api):
    pooled = models.build(
        [models.node("Cast", "input_ids", "sentence_embedding", to=models.FLOAT)],
        [models.tensor("input_ids", ["N", 2], models.INT64)],
        [models.tensor("sentence_embedding", ["N", 2])],
    )
    name = words(api, models.sentence_files("mean", "Dense"), {"model.onnx": pooled})
    assert vectors(embed(api, name, "c d")) == [[3, 4]]
    refused(state(api, name, pooling="cls"), 400, "rank 3")


def test_add_with_settings_that_do_not_fit_changes_nothing(server, api, tmp_path):
    (archive := tmp_path / "words.zip").write_bytes(models.zipped(models.words()))
    name = new_name()
    done = server.command("add", name, "1", archive, "--text", '{"pooling": "max"}', status=1)
    assert "'normalize'" in done.stderr
    refused(api.get(f"/api/models/{name}"), 404)


def test_what_was_stated_lasts_only_as_long_as_the_content(server, api, tmp_path):
    name, archive = new_name(), tmp_path / "words.zip"
    archive.write_bytes(models.zipped(models.words()))
    server.command("add", name, "1", archive, "--text", '{"pooling": "max", "normalize": false}')
    server.command("add", name, "1", archive)
    assert vectors(embed(api, name, "a e")) == [[5, 1]]
    archive.write_bytes(models.zipped(models.words() | models.sentence_files("mean")))
    server.command("add", name, "1", archive)
    assert vectors(embed(api, name, "a e")) == [[3, 1]]


def test_without_the_files_pooling_must_be_stated(api):
    name = words(api)
    refused(embed(api, name, "a c"), 400, "'pooling', 'normalize'", "modules.json")
    assert name not in str(ok(api.get("/v1/models")))
    refused(state(api, name, pooling="mean"), 400, "'normalize'")
    refused(state(api, name, pooling="maen", normalize=False), 400, "did you mean 'mean'")
    refused(state(api, name, pooling="none", normalize=False), 400, "rank 2")
    ok(state(api, name, pooling="mean", normalize=False))
    assert vectors(embed(api, name, ["a c", "z", "b b b b f f f f"])) == [[2, 1], [26, 1], [4, 1]]


@pytest.mark.parametrize("options", [{"mask": False}, {"shape": (1, "S")}, {"shape": ("N", 6)}])
def test_models_with_no_mask_or_with_fixed_axes(api, options):
    name = words(api, models.sentence_files(), **options)
    assert vectors(embed(api, name, ["a c", "z", "d d d", "e"])) == [
        [2, 1],
        [26, 1],
        [4, 1],
        [5, 1],
    ]


def test_the_files_prompt_and_lower_case_apply_and_dimensions_cut(api):
    prompts = {"default_prompt_name": "q", "prompts": {"q": "e "}}
    more = {
        "sentence_bert_config.json": b'\xef\xbb\xbf{"max_seq_length": 3, "do_lower_case": true}',
        "config_sentence_transformers.json": json.dumps(prompts),
    }
    name = words(api, models.sentence_files("max", "Normalize"), more)
    expected = [[5, 1] / np.hypot(5, 1), [7, 1] / np.hypot(7, 1)]
    found = vectors(embed(api, name, ["A", "A G Z"], truncate=True))
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    assert vectors(embed(api, name, "a", dimensions=1)) == [[1]]


@pytest.mark.parametrize(
    ("files", "word"),
    [
        (models.sentence_files("mean", "Dense"), "'Dense'"),
        (models.sentence_files(["mean", "max"]), "'mean', 'max'"),
        (models.sentence_files() | {"tokenizer.json": b"{}"}, "tokenizer.json: it cannot be read"),
        ({"tokenizer_config.json": b'{"truncation_side": "left"}'}, "truncation_side"),
        ({"sentence_bert_config.json": b'{"tokenizer_args": {"a": 1}}'}, "'tokenizer_args'"),
        ({"sentence_bert_config.json": b'{"modality_config": {"message": {}}}'}, "'message'"),
        ({"modules.json": b"[{"}, "'modules.json' is not valid JSON"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name_and_tensors_still_work(api, files, word):
    name = words(api, files)
    refused(embed(api, name, "a"), 400, word)
    refused(state(api, name, pooling="mean", normalize=True), 400, word)
    ok(api.run(name, {"input_ids": [[1]], "attention_mask": [[1]]}))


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
        ({"input": None}, "`input`"),
        ({"dimensions": 3}, "the model's 2"),
        ({"truncation": True}, "did you mean 'truncate'"),
    ],
)
def test_a_bad_request_names_its_cause(api, name, fields, word):
    body = json.dumps({"model": name, "input": "a", **fields})
    refused(api.post("/v1/embeddings", content=body), 400, word)


def test_keys_limits_and_metrics_apply(server, api, name):
    own = words(api, models.sentence_files())
    with Api(server.url, server.command("key", "k", "--model", own).stdout.strip()) as limited:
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


def test_an_alias_keeps_its_text_callers_and_a_shadow_pools_its_own_way(api):
    name = words(api, models.sentence_files())
    alias = f"/api/models/{name}/aliases/production"
    ok(api.upload(name, models.zipped(models.words()), "2"), 201)
    refused(api.put(alias, json={"version": "2"}), 409, "does not take text")
    ok(state(api, name, "2", pooling="max", normalize=False))
    ok(api.put(alias, json={"version": "1", "shadow": {"version": "2", "percent": 100}}))

    def compared():
        assert vectors(embed(api, name, "a e")) == [[3, 1]]
        return ok(api.get(alias))["shadow"]["results"]["largest_difference"]

    assert eventually(compared) == 2


def test_a_ner_model_says_what_it_is_even_with_pooling_stated(api):
    tagger = models.build(
        [models.node("Gather", "table input_ids", "logits")],
        [models.tensor("input_ids", ["N", "S"], models.INT64)],
        [models.tensor("logits", ["N", "S", 9])],
        table=np.ones((27, 9), np.float32),
    )
    config = json.dumps({"architectures": ["BertForTokenClassification"]})
    name = words(api, {"model.onnx": tagger, "config.json": config})
    assert "pooling" not in refused(embed(api, name, "a"), 400, "NER", "BertForTokenClassification")
    refused(state(api, name, pooling="mean", normalize=True), 400, "NER")


@pytest.mark.parametrize("source", ["path", "folder", "hub"])
def test_an_older_config_s_limit_comes_along_from_every_source(server, api, tmp_path, source):
    name, files = new_name(), models.words() | models.sentence_files()
    files["sentence_roberta_config.json"] = files.pop("sentence_bert_config.json")
    files["config.json"] = b'{"max_position_embeddings": 512}'
    if source == "folder":
        models.write(server.models / name / "1", files)
        ok(api.create(name))
    elif source == "path":
        server.command("add", name, "1", models.write(tmp_path, files) / "model.onnx")
    else:
        with hub(tmp_path, {"acme/old": files}) as variables:
            arguments = ("add", name, "1", "hf:acme/old", "--data-dir", server.data)
            command(*arguments, environment=server.database | variables)
    refused(embed(api, name, "a " * 9), 400, "8 tokens")


def test_user_is_reported_as_ignored(api, name):
    assert embed(api, name, "a", user="ann").headers["X-Ignored"] == "user"
    assert "X-Ignored" not in embed(api, name, "a").headers
