"""Lists the keys in one of Triton's configs, since protobuf skips unknown ones without a trace."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

from inference.schema.triton.messages import ModelConfig

KeyPath = tuple[str, ...]

TOKEN = re.compile(r""""(?:\\.|[^"\\\n])*"?|'(?:\\.|[^'\\\n])*'?|#.*|\w+|\S""")
OPENING, CLOSING = {"{", "[", "<"}, {"}", "]", ">"}
DEEPEST = 8


def in_text(text: str) -> Iterator[KeyPath]:
    """Yields each key of a config.pbtxt, after the keys that it lies within."""
    tokens = (match[0] for match in TOKEN.finditer(text) if not match[0].startswith("#"))
    within: list[str] = []  # has "" for a message in a list
    key = ""
    for token, following in pairwise(tokens):
        if token.isidentifier() and (following == ":" or following in OPENING):
            key = token
            if len(within) < DEEPEST:
                yield (*filter(None, within), key)
        elif token in OPENING:
            within.append(key)
            key = ""
        elif token in CLOSING and within:
            within.pop()
            key = ""


def in_json(value: Any, within: KeyPath = (), depth: int = 0) -> Iterator[KeyPath]:
    """Does the same for a load call's config, whose keys may be in camel case."""
    if depth < DEEPEST and isinstance(value, list):
        for item in value:
            yield from in_json(item, within, depth + 1)
    elif depth < DEEPEST and isinstance(value, dict):
        for key, item in value.items():
            path = (*within, re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower())
            yield path
            yield from in_json(item, path, depth + 1)


def unknown(keys: Iterable[KeyPath]) -> list[str]:
    """Returns each path that leaves Triton's schema, as far as the key at which it does."""
    return list(dict.fromkeys(filter(None, map(_unknown_part, keys))))


def _unknown_part(path: KeyPath) -> str:
    message = ModelConfig.DESCRIPTOR
    for length, key in enumerate(path, 1):
        if message is None:
            break
        if key in message.fields_by_name:
            message = message.fields_by_name[key].message_type
        elif message.GetOptions().map_entry:  # In JSON, this is one of the map's own keys.
            message = message.fields_by_name["value"].message_type
        else:
            return ".".join(path[:length])
    return ""
