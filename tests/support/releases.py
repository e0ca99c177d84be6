"""For each task, a tiny version, and a release that has its weights and yet answers otherwise."""

import base64
import json
from typing import NamedTuple

from tests.support import detectors, heads, models
from tests.support.images import PLAIN
from tests.support.samples import saved

PHOTO = saved(detectors.scene(), "PNG")
ENCODED = base64.b64encode(PHOTO).decode()


class Release(NamedTuple):
    name: str
    task: str
    before: dict
    after: dict
    call: dict
    words: str  # in what the check says of `after`


def _json(value):
    return json.dumps(value).encode()


def classifier(scale=1, labels=("early", "late")):
    return heads.classifier({"a": [scale, 0], "z": [0, scale]}, labels)


def embedder(prompt="q "):
    prompts = _json({"prompts": {"query": prompt}})
    return models.words() | models.sentence_files() | {"config_sentence_transformers.json": prompts}


def photo_classifier(output="logits", **changes):
    return {
        "model.onnx": models.mean_colour(output),
        "preprocessor_config.json": _json(PLAIN | changes),
    } | ({"labels.txt": b"red\ngreen\nblue"} if output == "logits" else {})


def detector(**changes):
    return detectors.detr_files(detectors.DETR | changes)


def with_swapped(files, one, other):
    tokenizer = json.loads(files["tokenizer.json"])
    ids = tokenizer["model"]["vocab"]
    ids[one], ids[other] = ids[other], ids[one]
    return files | {"tokenizer.json": _json(tokenizer)}


RELEASES = [
    Release(
        "a reranker's tokenizer",
        "rerank",
        heads.reranker(),
        with_swapped(heads.reranker(), "a", "z"),
        {"inputs": {"query": "m", "texts": ["a", "z", "n"]}, "parameters": {"top_n": 1}},
        "(index 0) has the score",
    ),
    Release(
        "a classifier's labels",
        "classes",
        classifier(),
        classifier(labels=("late", "early")),
        {"inputs": "z y", "parameters": {"top_k": 1}},
        "(label 'late') has the score",
    ),
    Release(
        "a tagger's tokenizer",
        "entities",
        heads.tagger(),
        with_swapped(heads.tagger(), "p", "l"),
        {"inputs": "o p o"},
        "'PER'",
    ),
    Release(
        "an embedder's prompt",
        "text",
        embedder(),
        embedder("r "),
        {"inputs": ["a b"], "parameters": {"prompt_name": "query"}},
        "numbers differ",
    ),
    Release(
        "an image classifier's labels",
        "image",
        photo_classifier(),
        photo_classifier() | {"labels.txt": b"green\nred\nblue"},
        {"inputs": ENCODED},
        "(label 'green') has the score",
    ),
    Release(
        "an image embedder's scaling",
        "image",
        photo_classifier("image_embeds"),
        photo_classifier("image_embeds", do_normalize=True),
        {"inputs": ENCODED},
        "numbers differ",
    ),
    Release(
        "a detector's resizing",
        "detection",
        detector(),
        detector(size={"shortest_edge": 16, "longest_edge": 32}),
        {"inputs": ENCODED},
        "pixels away",
    ),
]
