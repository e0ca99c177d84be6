"""Puts a tokenizer's special tokens around the ids of a text, or of a pair of texts.

The library does that only while it encodes. A window of a long text is never encoded by itself,
and a query should not be encoded anew for each document.
"""

import json
from itertools import takewhile
from typing import Any, NamedTuple

from tokenizers.processors import PostProcessor, TemplateProcessing


class Row(NamedTuple):
    """One row of a model's inputs, without padding."""

    ids: list[int]
    segments: list[int] | None = None  # its token_type_ids, unless they are all zeros


class Template:
    """The library reads every kind of post-processor as a template: a list of ids and texts."""

    def __init__(self, processor: PostProcessor | None) -> None:
        described = json.loads((processor or TemplateProcessing()).__getstate__())
        self._pieces: dict[int, list[dict[str, Any]]] = {
            1: described["single"],
            2: described["pair"],
        }
        # By the number of texts, how many special tokens they get.
        self.added = {
            count: sum(len(piece.get("ids", ())) for piece in pieces)
            for count, pieces in self._pieces.items()
        }
        opening = takewhile(lambda piece: "ids" in piece, described["single"])
        self.before = sum(len(piece["ids"]) for piece in opening)  # of those for one text

    def row(self, *texts: list[int]) -> Row:
        ids: list[int] = []
        segments: list[int] = []
        for piece in self._pieces[len(texts)]:
            part = piece["ids"] if "ids" in piece else texts[piece["seq"] == "B"]
            if segment := piece.get("type_id"):
                segments += [0] * (len(ids) - len(segments)) + [segment] * len(part)
            ids += part
        return Row(ids, segments + [0] * (len(ids) - len(segments)) if segments else None)
