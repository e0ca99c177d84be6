"""An example of a task checks what tensors leave out: the tokenizer, labels and preprocessing."""

import base64

import pytest

from tests.support import models
from tests.support.clients import eventually, new_name, ok, refused
from tests.support.heads import reranker
from tests.support.registry import Model
from tests.support.releases import RELEASES, classifier, embedder, photo_classifier


def releases(api, *versions):
    return Model(api, *map(models.zipped, versions))


def failures(model, version):
    checks = model.check(version)["checks"]
    return {each["check"]: each["differences"] for each in checks if not each["passed"]}


@pytest.mark.parametrize("release", RELEASES, ids=lambda each: each.name)
def test_a_change_beside_the_weights_is_caught_and_compared(api, release):
    same = release.before | {"README.md": "The same model."}
    model = releases(api, release.before, same, release.after)
    saved = ok(model.example("e", **release.call), 201)
    assert (saved["task"], saved["check"]) == (release.task, "tolerance")
    kept = ok(api.get(f"{model.url}/examples/e"))
    assert kept["outputs"] == ok(api.post(f"/models/{model.name}", json=release.call))

    assert failures(model, "2") == {}
    (difference,) = failures(model, "3")["examples"]
    assert release.words in difference
    refused(model.move("3"), 409, "'examples'")

    # What is read can be written back, and it holds to the last digit.
    del kept["name"]
    ok(model.example("e", **kept | {"check": "exact"}))
    assert failures(model, "2") == {}

    def compared(version):
        found = ok(api.post(f"{model.url}/compare", json={"b": {"version": version}}))
        return found["largest_difference"] > 0 or found["labels_agree_percent"] == 0

    assert (compared("2"), compared("3")) == (False, True)


@pytest.mark.parametrize("release", RELEASES, ids=lambda each: each.name)
def test_a_shadow_answers_with_its_own_files(api, release):
    model = releases(api, release.before, release.after)
    ok(model.move("1", shadow={"version": "2", "percent": 100}))

    def results():
        ok(api.post(f"/models/{model.name}", json=release.call))
        found = model.alias()["shadow"]["results"]
        assert not found["failed"]
        return found["compared"] and found

    found = eventually(results)
    assert found["largest_difference"] > 0 or found["labels_agree_percent"] == 0
    ok(model.move("1"))


def test_a_retrained_model_passes_on_labels(api):
    model = releases(api, classifier(), classifier(scale=2), classifier(scale=-1))
    texts = ["a", "z", "a a z"]
    ok(model.example("e", inputs=texts), 201)
    assert "has the score" in failures(model, "2")["examples"][0]
    ok(model.example("e", inputs=texts, check="label"))
    assert failures(model, "2") == {}
    assert failures(model, "3") == {"examples": ["e: the label differs in 3 of 3 rows"]}


def test_a_right_answer_may_leave_the_scores_out(api):
    model = releases(api, classifier(), classifier(scale=2), classifier(scale=-1))
    call = {"inputs": "z", "parameters": {"top_k": 1}}
    ok(model.example("e", **call, outputs=[[{"label": "late"}]]), 201)
    assert [model.check(label)["allowed"] for label in "23"] == [True, False]


def test_a_mistake_in_an_example_is_named(api):
    model = releases(api, classifier())
    refused(model.example("e", inputs="a", parameters={"topk": 1}), 400, "did you mean 'top_k'")
    refused(model.example("e", inputs="a " * 20), 400, "tokens")
    refused(model.example("e", inputs=7), 400, "inputs")
    refused(model.example("e", inputs="a", outputs=["logits"]), 400, "outputs[0]", "an array")
    refused(model.example("e", inputs="a", task="image"), 400, "does not take images")
    refused(model.example("e", inputs={"input_ids": [[1]]}), 400, "attention_mask")
    refused(
        releases(api, embedder()).example("e", inputs="a", check="label"), 400, "check a tolerance"
    )
    refused(Model(api, models.times(2)).example("e", inputs="a"), 400, "only tensors")
    photos = releases(api, photo_classifier())
    refused(photos.example("e", inputs=base64.b64encode(b"no image").decode()), 400, "image")
    assert ok(api.get(f"{model.url}/examples")) == []


def test_a_version_with_a_task_still_takes_examples_of_tensors(api):
    model = releases(api, classifier(), classifier(scale=2))
    tensors = {"input_ids": [[4]], "attention_mask": [[1]], "token_type_ids": [[0]]}
    saved = ok(model.example("e", inputs=tensors, tolerance=0.1), 201)
    assert "task" not in saved
    assert "numbers differ" in failures(model, "2")["examples"][0]


def test_an_alias_keeps_its_prompts_with_no_example(api):
    plain = models.words() | models.sentence_files()
    model = releases(api, embedder(), embedder("r "), plain, embedder() | {"README.md": ""})
    changed = failures(model, "2")["embeddings"]
    assert changed[0] == "prompt_name 'query' gets the prompt 'r ', and not 'q '"
    assert failures(model, "3")["embeddings"] == [
        "it has no prompt 'query'",
        "input_type 'query' gets the prompt '', and not 'q '",
    ]
    assert failures(model, "4") == {}


def test_an_alias_keeps_its_task(api):
    bare = {"model.onnx": reranker()["model.onnx"]}
    model = releases(api, reranker(), bare)
    assert "it does not take documents to rerank" in failures(model, "2")["signature"][0]
    ok(model.example("e", inputs={"query": "a", "texts": ["b"]}), 201)
    assert "/2 does not take documents to rerank" in failures(model, "2")["examples"][0]
    compared = ok(api.post(f"{model.url}/compare", json={"b": {"version": "2"}}))
    assert compared["failed"] == 1


def test_other_content_beneath_an_alias_keeps_its_task(api, site):
    name = new_name()
    folder = models.write(site.models / name / "1", classifier())
    ok(api.post(f"/v2/repository/models/{name}/load"))
    ok(api.put(f"/api/models/{name}/aliases/production", json={"version": "1"}))
    (folder / "tokenizer.json").unlink()
    refused(api.post(f"/v2/repository/models/{name}/load"), 409, "does not take texts to classify")
    assert ok(api.post(f"/models/{name}", json={"inputs": "z"}))[0][0]["label"] == "late"
