import cohere
import pytest

from tests.support import heads

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:cohere")

DOCUMENTS = ["z", "b", "a a"]


@pytest.fixture(scope="module")
def model(api):
    return heads.serve(api, heads.reranker())


def test_the_first_version_s_client(server, model):
    client = cohere.Client(server.key, base_url=server.url)
    reply = client.rerank(model=model, query="q", documents=DOCUMENTS, top_n=2)
    assert [(each.index, each.document.text) for each in reply.results] == [(2, "a a"), (1, "b")]
    assert reply.results[1].relevance_score == pytest.approx(0.731059)
    assert (reply.meta.api_version.version, reply.meta.tokens.input_tokens) == ("1", 16)
    objects = [{"title": "z", "text": "a"}, {"title": "a", "text": "z"}]
    options = {"rank_fields": ["title"], "return_documents": False, "max_chunks_per_doc": 1}
    best = client.rerank(model=model, query="q", documents=objects, **options).results[0]
    assert (best.index, best.document) == (1, None)


def test_the_second_version_s_client(server, model):
    client = cohere.ClientV2(server.key, base_url=server.url)
    reply = client.rerank(model=f"{model}:1", query="q", documents=DOCUMENTS)
    assert [each.index for each in reply.results] == [2, 1, 0]
    assert reply.id
    cut = client.rerank(model=model, query="q", documents=["b a"], max_tokens_per_doc=1, priority=1)
    assert cut.results[0].relevance_score == pytest.approx(0.731059)


def test_errors_become_the_sdk_s_own(server, model):
    client = cohere.ClientV2(server.key, base_url=server.url)
    with pytest.raises(cohere.BadRequestError, match="documents: expected 1 to"):
        client.rerank(model=model, query="q", documents=[])
    with pytest.raises(cohere.NotFoundError):
        client.rerank(model="absent", query="q", documents=DOCUMENTS)
    stranger = cohere.ClientV2("wrong", base_url=server.url)
    with pytest.raises(cohere.UnauthorizedError):
        stranger.rerank(model=model, query="q", documents=DOCUMENTS)
