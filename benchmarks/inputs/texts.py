"""Each text task, beside infinity or a FastAPI server."""

import math
import random
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import batched
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any, NamedTuple

import numpy as np

from benchmarks import bare, converted
from benchmarks.comparison import CONNECTIONS
from benchmarks.inputs import peers
from benchmarks.inputs.timing import Bench, Endpoint, Rival
from inference.codecs.json.writer import dumps
from inference.schema.answers import TaskAnswer, why_not_close
from inference.tasks.text.tokens import Encoder

TEXTS, BULK = 256, 32  # infinity's batches have 32 texts, and text-embeddings-inference's requests.
TARGET = 2
TOLERANCE = 1e-4
# Each is the texts in a request, and the connections.
EVERY_CASE = ((1, 1), (1, CONNECTIONS), (BULK, 1), (BULK, CONNECTIONS))
# BERT-base takes a minute for the last of those.
SLOW_CASES = EVERY_CASE[:3]
QUERY = "How are the attributes of a class looked up?"
SPEAKERS = ("Maria Silva of Lisbon", "Kenji Sato of Toyota", "A teacher in Nairobi", "The BBC")


class Peer(NamedTuple):
    name: str
    endpoint: Endpoint
    cases: Sequence[tuple[int, int]]
    target: float | None = TARGET


def sentences(count: int) -> list[str]:
    """Takes them from Python's language reference, where they have from a few words to dozens."""
    text = " ".join(" ".join(topics[name].split()) for name in sorted(topics))
    found = sorted(set(re.findall(r"(?<=\. )[A-Z][^.*=+|]{10,600}\.(?= [A-Z])", text)))
    return random.Random(0).sample(found, count)


def embedding(bench: Bench) -> Iterator[list[str]]:
    def body(texts: Sequence[str]) -> bytes:
        return dumps({"model": "minilm", "input": list(texts)})

    bench.add("minilm", files := converted.folder("minilm"))
    ours, texts = bench.endpoint("/v1/embeddings"), sentences(TEXTS)
    with (
        peers.infinity(files, "/embeddings", bench.folder) as infinity,
        peers.fastapi("sentence_server", {}, bench.folder) as pytorch,
    ):
        expected, *others = (
            [each["embedding"] for each in server.call(body(texts[:BULK]))["data"]]
            for server in (pytorch, ours, infinity)
        )
        np.testing.assert_allclose(others, [expected] * 2, atol=TOLERANCE)
        rivals = (
            Peer("infinity", infinity, EVERY_CASE),
            Peer("sentence-transformers", pytorch, SLOW_CASES, None),
        )
        yield from _time(bench, "Embed", "minilm", texts, body, ours, *rivals)


def reranking(bench: Bench) -> Iterator[list[str]]:
    def body(texts: Sequence[str]) -> bytes:
        return dumps({"model": "reranker", "query": QUERY, "documents": list(texts)})

    def scores(server: Endpoint) -> list[float]:
        results = server.call(body(texts[:BULK]))["results"]
        return [each["relevance_score"] for each in sorted(results, key=lambda each: each["index"])]

    bench.add("reranker", files := converted.folder("reranker"))
    ours, texts = bench.endpoint("/v2/rerank"), sentences(TEXTS)
    with peers.infinity(files, "/rerank", bench.folder) as infinity:
        # infinity gives the model no segment ids. Its scores are wrong, but take as much work.
        for server, has_segments in ((ours, True), (infinity, False)):
            expected = _bare_scores(files, texts[:BULK], has_segments)
            np.testing.assert_allclose(scores(server), expected, rtol=10 * TOLERANCE)
        rival = Peer("infinity", infinity, EVERY_CASE)
        yield from _time(bench, "Rerank", "reranker", texts, body, ours, rival)


def _bare_scores(files: Path, documents: Sequence[str], has_segments: bool) -> list[float]:
    """Joins BERT's pairs by itself, since that is what is checked."""
    tokenizer = Encoder(files / "tokenizer.json").tokenizer
    session, query, scores = (
        bare.open_bare(files / "model.onnx", 1),
        tokenizer.encode(QUERY).ids,
        [],
    )
    for document in documents:
        ids = np.array([query + tokenizer.encode(document).ids[1:]])
        segments = has_segments * (np.arange(ids.size)[None] >= len(query)).astype(np.int64)
        tensors = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": segments,
        }
        scores.append(1 / (1 + math.exp(-session.run(None, tensors)[0].item())))
    return scores


def classes(bench: Bench) -> Iterator[list[str]]:
    task, parameters = "text-classification", {"top_k": 2}
    return _beside_pipeline(bench, "Classify", "sst2", task, parameters, sentences(TEXTS))


def entities(bench: Bench) -> Iterator[list[str]]:
    task, parameters = "token-classification", {"aggregation_strategy": "simple"}
    # The language reference names hardly anybody.
    texts = [
        f"{SPEAKERS[at % len(SPEAKERS)]} said: {text}" for at, text in enumerate(sentences(TEXTS))
    ]
    return _beside_pipeline(bench, "Tag", "ner", task, parameters, texts)


def _beside_pipeline(
    bench: Bench, verb: str, model: str, task: str, parameters: dict[str, Any], texts: list[str]
) -> Iterator[list[str]]:
    def body(texts: Sequence[str]) -> bytes:
        return dumps({"inputs": list(texts), "parameters": parameters})

    bench.add(model, converted.folder(model))
    ours = bench.endpoint(f"/models/{model}")
    variables = {"TASK": task, "REPOSITORY": converted.REPOSITORIES[model]}
    with peers.fastapi("pipeline_server", variables, bench.folder) as pytorch:
        expected, got = (server.call(body(texts[:8])) for server in (pytorch, ours))
        difference = why_not_close(expected, TaskAnswer.given(got), TOLERANCE)
        assert any(expected), "the pipeline has found nothing"
        assert not difference, difference
        rival = Peer("the transformers pipeline", pytorch, SLOW_CASES)
        yield from _time(bench, verb, model, texts, body, ours, rival)


def _time(
    bench: Bench,
    verb: str,
    model: str,
    texts: Sequence[str],
    body: Callable[[Sequence[str]], bytes],
    ours: Endpoint,
    *others: Peer,
) -> Iterator[list[str]]:
    """Every server gets the same bodies in the same order, and their texts differ in length."""
    for endpoint in (ours, *(peer.endpoint for peer in others)):
        # Each of a server's processes has a model to load.
        endpoint.turn([body([text]) for text in texts], CONNECTIONS, bench.seconds)
    for count, connections in dict.fromkeys(case for peer in others for case in peer.cases):
        bodies = [body(part) for part in batched(texts, count, strict=True)]
        load = bodies, connections, bench.seconds
        rivals = (
            Rival(peer.name, partial(peer.endpoint.turn, *load), peer.target)
            for peer in others
            if (count, connections) in peer.cases
        )
        case = f"{verb} {count} text{'s' * (count > 1)}, {model}"
        yield from bench.rows(case, model, connections, partial(ours.turn, *load), *rivals)
