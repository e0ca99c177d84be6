"""The calls of text heads whose right answers `make reference` has recorded.

Each is answered by a real model, and by a tiny made-up one behind each family of real tokenizer.
"""

import json
import lzma
from functools import cache
from pathlib import Path

import numpy as np

REFERENCE = Path(__file__).parents[1] / "data" / "heads.json.xz"
REAL = {
    "reranker": "cross-encoder/ms-marco-MiniLM-L6-v2",
    "sst2": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "ner": "dslim/bert-base-NER",
}
TOKENIZERS = {
    "cased": "google-bert/bert-base-cased",
    "uncased": "google-bert/bert-base-uncased",
    "bytes": "FacebookAI/roberta-base",
    "unigram": "FacebookAI/xlm-roberta-base",
}
TINY_TOKENS = 48  # the limit of the tiny models
TAGS = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC", "MISC"]
MOODS = ["calm", "cross", "glad"]
STRATEGIES = ("none", "simple", "first", "average", "max")

SHORT_TEXTS = [
    "Clara Novak took the ferry from Helsinki to Tallinn.",
    "",
    " \t\n",
    "🙂👩‍👩‍👧 Zoë Müller met José Ñúñez 🇨🇿 in São Paulo🎉, at Škoda.",
    "Rene\u0301e Dvor\u030ca\u0301k of Cafe\u0301 Lumie\u0300re lives in Zu\u0308rich.",
    "  Wolfgang   Amadeus\u00a0Mozart\r\nleft  Salzburg.\tWhy?  ",
    "Dr. O'Neill-Szczepanski didn't join AT&T's U.S. branch (in 2019).",
    "Анна Петрова живёт в Москве, not in Berlin.",
    "山田さんは東京のSonyで働いています。",
    "김민준 flew from 서울 to Paris.",
    "سافر أحمد من القاهرة إلى London",
    "राम दिल्ली में Google के लिए काम करता है",
    "İstanbul's ﬁnest Ｔｏｋｙｏ café… ½ of Straße № ΟΔΟΣ",  # noqa: RUF001
    "Ber\u00adlin and Lon\u200bdon\x00 have a [SEP], an [UNK] and a </s> <unk> ##ing",
    "What a dull, overlong and joyless film.",
    "Rome " + "x" * 120 + " Oslo",
]
_STORY = (
    "On day {0}, Ingrid Halvorsen of the Nordic Council sailed from Bergen to Aberdeen 🚢, "
    "where Émile Fournier showed her {0} lighthouses. "
)


def long_text(tokens):
    """Has a little over that many tokens, or more."""
    return "".join(map(_STORY.format, range(tokens // 30 + 1)))


def texts(limit):
    return [*SHORT_TEXTS, long_text(limit), long_text(3 * limit)]


def queries(limit):
    """The long ones take half of a pair, and are shorter or longer than the documents."""
    return [
        "Where did Clara go by ferry?",
        "",
        "东京 🙂",
        long_text(limit // 2),
        long_text(2 * limit),
    ]


def documents(limit, query):
    """A long query makes every pair slow, so it gets only those that are cut differently."""
    every = [*texts(limit), long_text(40 * limit)]
    return every if len(query) < 30 else [every[0], *every[-3:]]


def pairs(limit):
    return [[first, second] for first in queries(limit)[::2] for second in texts(limit)[::8]]


@cache
def weights(classes):
    """For each token's id modulo 251, for each position and for each segment."""
    random = np.random.default_rng(classes)
    return [random.normal(0, 1.5, (rows, classes)).astype(np.float32) for rows in (251, 64, 2)]


def tiny_logits(ids, segments, classes, per_token):
    """Every token, its place and its segment change every answer."""
    by_id, by_place, by_segment = weights(classes)
    vectors = by_id[ids % 251] * by_place[1 : len(ids) + 1] + by_segment[segments]
    return vectors + vectors.mean(0) if per_token else vectors.mean(0)


@cache
def recorded():
    return json.loads(lzma.decompress(REFERENCE.read_bytes()))
