from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest

from tests.support import models, needs, samples
from tests.support.clients import new_name, ok

RECORDED = dict(np.load(samples.REFERENCE))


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


def test_many_callers_texts_are_merged_with_no_preset_and_keep_their_embeddings(
    server, api, client, minilm
):
    def counts():
        (found,) = ok(api.get(f"/v2/models/{minilm}/stats"))["model_stats"]
        return np.array([found["inference_stats"]["success"]["count"], found["execution_count"]])

    def embed(text):
        return client.embeddings.create(model=minilm, input=text).data[0].embedding

    texts = ["The ferry is " + "very " * count + "late." for count in range(16)]
    alone, before = list(map(embed, texts)), counts()
    with ThreadPoolExecutor(16) as pool:
        np.testing.assert_allclose(list(pool.map(embed, texts * 4)), alone * 4, atol=1e-5)
    requests, runs = counts() - before
    assert runs < requests == 64
    assert "changes the output" not in server.log.read_text()
