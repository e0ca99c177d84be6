"""Tiny text models with heads, and the calls that they take."""

import json
import string
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from tests.support import head_samples, needs
from tests.support.models import FLOAT, INT64, build, node, tensor, zipped

INPUTS = [tensor(name, ["N", "S"], INT64) for name in ("input_ids", "attention_mask")]
SEGMENTS = tensor("token_type_ids", ["N", "S"], INT64)
SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
VOCABULARY = [*SPECIAL, *string.ascii_lowercase, *(f"##{each}" for each in string.ascii_lowercase)]


def letters():
    """A tokenizer like BERT's uncased one, in which each letter is a token."""
    flags = ("single_word", "lstrip", "rstrip", "normalized")
    added = [
        {"id": at, "content": token, "special": True, **dict.fromkeys(flags, False)}
        for at, token in enumerate(SPECIAL)
    ]
    changes = dict.fromkeys(("clean_text", "handle_chinese_chars", "lowercase"), True)
    return {
        "version": "1.0",
        "added_tokens": added,
        "normalizer": {"type": "BertNormalizer", "strip_accents": None, **changes},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "vocab": {token: at for at, token in enumerate(VOCABULARY)},
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
    }


def hub_tokenizer(name):
    path = needs.from_hub(hf_hub_download, head_samples.TOKENIZERS[name], "tokenizer.json")
    return Path(path)


def _files(model, head, labels, limit, tokenizer=None, **config):
    config = {
        "architectures": [f"BertFor{head}Classification"],
        "id2label": dict(enumerate(labels)),
        "max_position_embeddings": limit,
        **config,
    }
    return {
        "model.onnx": model,
        "config.json": json.dumps(config).encode(),
        "tokenizer.json": tokenizer or json.dumps(letters()).encode(),
    }


def _masked_sum(vectors, output):
    return [
        node("Cast", "attention_mask", "flags", to=FLOAT),
        node("Unsqueeze", "flags two", "mask"),
        node("Mul", f"{vectors} mask", "masked"),
        node("ReduceSum", "masked one", output, keepdims=0),
    ]


def _table(rows, classes):
    """`rows` has the logits of some tokens, and all the others have zeros."""
    return np.float32([rows.get(token, [0] * classes) for token in VOCABULARY])


def classifier(rows, labels, output="logits", **config):
    """Its logits are the sum of its tokens' rows, which count tenfold in a pair's second text."""
    nodes = [
        node("Gather", "table input_ids", "rows"),
        node("Gather", "factors token_type_ids", "factor"),
        node("Mul", "rows factor", "vectors"),
        *_masked_sum("vectors", output),
    ]
    constants = {"table": _table(rows, len(labels)), "factors": np.float32([[1], [10]])}
    outputs = [tensor(output, ["N", len(labels)])]
    model = build(nodes, [*INPUTS, SEGMENTS], outputs, one=[1], two=[2], **constants)
    return _files(model, "Sequence", labels, 12, **config)


def reranker(**config):
    """An `a` adds 1 to its logit, a `b` 0.1, and a `z` takes 1 away."""
    return classifier({"a": [1], "b": [0.1], "z": [-1]}, ["LABEL_0"], **config)


def moods(**config):
    return classifier({"g": [0, 0, 1], "c": [0, 1, 0]}, head_samples.MOODS, **config)


def tagger(rows=None, **config):
    """By default, `p` begins a person and `q` goes on with one, as `l` and `m` do for a place."""
    if rows is None:
        sure = 5 * np.eye(len(head_samples.TAGS))
        rows = {
            prefix + each: sure[at] for at, each in enumerate("opqlmx") for prefix in ("", "##")
        }
    model = build(
        [node("Gather", "table input_ids", "logits")],
        INPUTS,
        [tensor("logits", ["N", "S", len(head_samples.TAGS)])],
        table=_table(rows, len(head_samples.TAGS)),
    )
    return _files(model, "Token", head_samples.TAGS, 12, **config)


def recorded_model(tokenizer, labels, per_token):
    """Computes head_samples.tiny_logits."""
    by_id, by_place, by_segment = head_samples.weights(len(labels))
    nodes = [
        node("Mod", "input_ids modulus", "row"),
        node("CumSum", "attention_mask axis", "place"),
        node("Gather", "by_id row", "own"),
        node("Gather", "by_place place", "factor"),
        node("Gather", "by_segment token_type_ids", "shift"),
        node("Mul", "own factor", "placed"),
        node("Add", "placed shift", "vectors"),
        *_masked_sum("vectors", "total"),
        node("ReduceSum", "mask one", "count", keepdims=0),
        node("Div", "total count", "mean" if per_token else "logits"),
    ]
    if per_token:
        nodes += [node("Unsqueeze", "mean one", "all"), node("Add", "vectors all", "logits")]
    outputs = [tensor("logits", ["N", "S", len(labels)] if per_token else ["N", len(labels)])]
    constants = {"by_id": by_id, "by_place": by_place, "by_segment": by_segment}
    model = build(
        nodes, [*INPUTS, SEGMENTS], outputs, one=[1], two=[2], axis=1, modulus=251, **constants
    )
    head, content = "Token" if per_token else "Sequence", hub_tokenizer(tokenizer).read_bytes()
    return _files(model, head, labels, head_samples.TINY_TOKENS, content)


def serve(api, files, **more):
    """`more` has further JSON files, by their names without the suffix."""
    return api.serve(zipped(files | {f"{name}.json": json.dumps(more[name]) for name in more}))


def call(api, name, inputs, **parameters):
    body = json.dumps({"inputs": inputs, "parameters": parameters})
    return api.post(f"/models/{name}", content=body, headers={"Content-Type": "application/json"})


def state(api, name, task, **settings):
    return api.patch(f"/api/models/{name}/versions/1", json={task: settings})
