"""Writes the lists that have an item for each version, model or key."""

from collections.abc import Iterable

import orjson

from inference.codecs.json.writer import dumps
from inference.system.pacing import paced


def long_list(items: Iterable[object]) -> orjson.Fragment:
    """Returns a JSON array that a reply can hold. Make the items lazily, as with a generator.

    They are written one by one, so that neither the GIL nor the collector holds up inferences.
    """
    return orjson.Fragment(b"[%b]" % b",".join(map(dumps, paced(items))))
