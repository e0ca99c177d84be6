"""Tells an embedding from a head's scores, as both are only floats of the same rank.

`architectures` in config.json names the checkpoint, and not what was exported: many embedding
models list BertForMaskedLM. So an output's name and width count first.
"""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from inference.errors import BadRequest
from inference.schema.signature import Port
from inference.tasks.files import CONFIG, Folder
from inference.tasks.labels import find_labels, read_labels
from inference.wording import quote

SCORES_NAME = re.compile(r"logit|prob|score|predict", re.IGNORECASE)
EMBEDDING_NAME = re.compile(r"embed|hidden_state|pooler_output|feature|^feats?$", re.IGNORECASE)
HEADLESS = re.compile(r"(?<!Head)(Model|ModelWithProjection|Backbone)$")
WIDTH_KEYS = ("hidden_size", "dim", "d_model", "num_features", "projection_dim")
LANGUAGE_HEADS = {
    "ForMaskedLM": "a masked language model",
    "ForPreTraining": "a masked language model",
    "ForCausalLM": "a text generator",
    "LMHeadModel": "a text generator",
    "ForConditionalGeneration": "a text generator",
}
TASK_HEADS = {
    "ForTokenClassification": "a token classifier, such as a NER model",
    "ForSequenceClassification": "a text classifier or a reranker",
    "ForQuestionAnswering": "a question-answering model",
    "ForMultipleChoice": "a multiple-choice model",
}


def text_head(folder: Folder, port: Port) -> str:
    """Returns what the model is, if this output has a head's scores, and otherwise ""."""
    config, width = read_config(folder), _width(port, -1)
    heads = LANGUAGE_HEADS | TASK_HEADS
    named = [(name, end) for name in _architectures(config) for end in heads if name.endswith(end)]
    name, ending = named[0] if named else ("", "")
    if _is_hidden_width(config, width):
        is_head = False
    elif SCORES_NAME.search(port.name):
        is_head = True
    elif EMBEDDING_NAME.search(port.name):
        is_head = False
    elif ending in LANGUAGE_HEADS:
        is_head = width is not None and width == config.get("vocab_size")
    else:
        is_head = ending in TASK_HEADS
    if not is_head:
        return ""
    return f"{heads[ending]} ({quote(name)})" if name else "a classifier or another head"


def names_head(folder: Folder, ending: str) -> bool:
    """Says whether the checkpoint had this head, such as "ForTokenClassification"."""
    return any(name.endswith(ending) for name in _architectures(read_config(folder)))


def is_image_embedding(folder: Folder, port: Port) -> bool:
    """This is false where nothing says so, as a classifier needs neither labels nor a config."""
    config, width = read_config(folder), _width(port, 1)
    labels = find_labels(folder)
    has_labels = labels and len(read_labels(folder.root / labels)) == width
    if SCORES_NAME.search(port.name) or has_labels:
        return False
    if EMBEDDING_NAME.search(port.name):
        return True
    is_row = port.sizes is None or len(port.sizes) == 2 or {*port.sizes[2:]} == {1}
    # A head of one's own often comes with its backbone's config, so the width has the last word.
    if width is not None and _hidden_widths(config):
        return is_row and _is_hidden_width(config, width)
    is_headless = any(map(HEADLESS.search, _architectures(config)))
    return is_row and (is_headless or config.get("num_classes") == 0)


def read_config(folder: Folder) -> Mapping[str, Any]:
    config: dict[str, Any] = {}
    with suppress(BadRequest):  # A file of this name need not be Hugging Face's.
        config = folder.json(CONFIG)
    return config


def _architectures(config: Mapping[str, Any]) -> list[str]:
    names = config.get("architectures")
    return list(map(str, names)) if isinstance(names, list) else []


def _width(port: Port, axis: int) -> int | None:
    return port.sizes[axis] if port.sizes and len(port.sizes) > 1 and port.sizes[axis] > 0 else None


def _is_hidden_width(config: Mapping[str, Any], width: int | None) -> bool:
    """Says whether that is the width of the model's hidden states, and of none of its heads."""
    labels = config.get("id2label")
    counts = [config.get(key) for key in ("num_labels", "num_classes", "vocab_size")]
    if width is None or width in counts or (isinstance(labels, dict) and len(labels) == width):
        return False
    return width in _hidden_widths(config)


def _hidden_widths(config: Mapping[str, Any]) -> list[Any]:
    stages = config.get("hidden_sizes")  # of a convolutional model
    last_stage = stages[-1:] if isinstance(stages, list) else []
    return [*last_stage, *(config[key] for key in WIDTH_KEYS if config.get(key))]
