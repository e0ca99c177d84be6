"""The formats that a table's file may have, and how each is recognised."""

import re
from dataclasses import dataclass
from functools import lru_cache


@dataclass(frozen=True)
class Format:
    name: str
    media_types: tuple[str, ...]  # The first is the one that a reply has.
    suffixes: tuple[str, ...]
    start: bytes = b""  # A file of text has no fixed start.
    delimiter: str = ""  # with which it is written

    @property
    def media_type(self) -> str:
        return self.media_types[0] + ("; charset=utf-8" if self.delimiter else "")


CSV = Format("CSV", ("text/csv", "application/csv"), (".csv",), delimiter=",")
TSV = Format("TSV", ("text/tab-separated-values",), (".tsv",), delimiter="\t")
PARQUET = Format(
    "Parquet",
    ("application/vnd.apache.parquet", "application/x-parquet"),
    (".parquet", ".pq"),
    b"PAR1",
)
ARROW_STREAM = Format("Arrow", ("application/vnd.apache.arrow.stream",), (".arrows",), b"\xff" * 4)
ARROW_FILE = Format(
    "Arrow", ("application/vnd.apache.arrow.file",), (".arrow", ".feather"), b"ARROW1"
)
FORMATS = (CSV, TSV, PARQUET, ARROW_STREAM, ARROW_FILE)
BY_MEDIA_TYPE = {name: each for each in FORMATS for name in each.media_types}
BY_SUFFIX = {suffix: each for each in FORMATS for suffix in each.suffixes}
JSON = "application/json"


def by_start(head: bytes) -> Format | None:
    """Recognises Parquet and Arrow. A CSV file whose first column is PAR1 has no control byte."""
    found = next((each for each in FORMATS if each.start and head.startswith(each.start)), None)
    return found if found and re.search(rb"[\0-\x08\x15]", head[:12]) else None


@lru_cache(maxsize=256)
def by_content_type(content_type: str) -> Format | None:
    return BY_MEDIA_TYPE.get(content_type.partition(";")[0].strip().lower())


def accepted(accept: str) -> Format | None:
    """Returns the format that an Accept header prefers, or None if that is JSON or it has none."""
    weights = {}
    for offer in accept.lower().split(","):
        name, weight = offer.partition(";")[0].strip(), re.search(r";\s*q=([01](\.\d*)?)", offer)
        if (name == JSON or name in BY_MEDIA_TYPE) and (not weight or float(weight[1])):
            weights[name] = float(weight[1]) if weight else 1
    return BY_MEDIA_TYPE.get(max(weights, key=weights.__getitem__, default=JSON))
