"""A real text model's embeddings, beside those of sentence-transformers."""

import shutil
from functools import cache

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from ortsite.commands.add import add_source
from tests.support import models, needs, samples, sentence_samples
from tests.support.clients import new_name, ok
from tests.support.in_process import without_children
from tests.support.text import embed, state, vectors

pytestmark = pytest.mark.slow

SOURCE = "hf:Xenova/all-MiniLM-L6-v2"
RECORDED = dict(np.load(samples.REFERENCE))
SENTENCES, EVERY = dict(np.load(sentence_samples.REFERENCE)), sentence_samples.EVERY


@pytest.fixture(scope="module")
def minilm(site):
    needs.minilm()
    with without_children():
        add_source(name := new_name(), "1", SOURCE)
    return name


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


def test_a_quantised_model_s_embedding_does_not_depend_on_the_other_texts(api, minilm):
    with without_children():
        add_source(minilm, "int8", f"{SOURCE}:onnx/model_quantized.onnx")
    texts = ["The ferry is late.", "Nobody expects the fog.", "Tea, please."]
    together = vectors(embed(api, f"{minilm}:int8", texts))
    assert together == [vectors(embed(api, f"{minilm}:int8", text))[0] for text in texts]


@pytest.fixture(scope="module")
def variant(minilm, tmp_path_factory):
    @cache
    def add(key):
        files = sentence_samples.files(**sentence_samples.VARIANTS[key])
        files["sentence_bert_config.json"] = b'{"max_seq_length": 256}'
        folder = models.write(tmp_path_factory.mktemp("variant"), files)
        shutil.copy(needs.minilm(), folder)
        shutil.copy(hf_hub_download(SOURCE.removeprefix("hf:"), "tokenizer.json"), folder)
        with without_children():
            add_source(name := new_name(), "1", folder)
        return name

    return add


@pytest.mark.parametrize("case", sentence_samples.CASES)
def test_prompts_dense_modules_and_dimensions_are_sentence_transformers(api, variant, case):
    key, fields, pooling = sentence_samples.CASES[case]
    if pooling:
        ok(state(api, variant(key), pooling=pooling))
    found = vectors(embed(api, variant(key), sentence_samples.TEXTS, truncate=True, **fields))
    np.testing.assert_allclose(np.array(found)[:, ::EVERY], SENTENCES[case], atol=1e-4)


def test_a_text_is_cut_on_the_left_as_transformers_cuts_it(api, minilm):
    text = "A start that is cut off. " + samples.TEXTS[-1] + "The end."
    (found,) = ok(
        api.post(f"/models/{minilm}:1", json={"inputs": text, "truncation_direction": "Left"})
    )
    np.testing.assert_allclose(found[::EVERY], SENTENCES["left"], atol=1e-5)


def test_each_token_s_vector_is_sentence_transformers(api, minilm):
    body = {"inputs": sentence_samples.TEXTS[:2]}
    found = np.array(ok(api.post(f"/models/{minilm}:1/embed_all", json=body))[0])
    np.testing.assert_allclose(found[:, ::EVERY], SENTENCES["tokens"], atol=1e-4)


def test_e5_with_stated_prompts_is_sentence_transformers(api, real_model):
    name, texts = real_model("e5"), [*sentence_samples.TEXTS, sentence_samples.TEXTS[-1] * 2]
    ok(state(api, name, prompts=sentence_samples.E5_PROMPTS))
    for kind, prompt in (("query", "query"), ("document", "passage")):
        found = np.array(vectors(embed(api, name, texts, input_type=kind, truncate=True)))
        np.testing.assert_allclose(found[:, ::EVERY], SENTENCES[f"e5 {prompt}"], atol=1e-4)
