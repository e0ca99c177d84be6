"""A version's notes: its description, tags and metrics. They change nothing that it answers."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from inference.errors import BadRequest
from inference.schema.option_kinds import Group, Number, Schema, String, Table, Text, refusal
from inference.wording import quote

MOST_NOTES = 200  # of each kind
LONGEST_NAME = 250
# A search writes its operators straight after the name, so no name may hold one.
NAME = r"[^\s=<>!](?:[^=<>!]*[^\s=<>!])?"
NUMBER = r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
A_METRIC = Number(lowest=-1e308, highest=1e308)


class Line(Text):
    def clean(self, value: Any, where: str) -> str:
        """Text alone would store `true` as "1"."""
        return super().clean(String().clean(value, where), where)


@dataclass(frozen=True)
class NamedValues(Table):
    """Changes to tags or to metrics. A null removes one."""

    def clean(self, value: Any, where: str) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise refusal(where, "an object", value)
        return {
            _check_name(name, where): None
            if item is None
            else self.item.clean(item, f"{where}[{quote(name)}]")
            for name, item in value.items()
        }

    def value_schema(self) -> Schema:
        return {"type": "object", "additionalProperties": self.item.schema() | {"nullable": True}}


NOTES = Group(
    fields={
        "description": String(null="refused"),
        "tags": NamedValues("Those left out stay, and null removes one.", Line(), null="refused"),
        "metrics": NamedValues("As `tags`, with numbers.", A_METRIC, null="refused"),
    }
)


def _check_name(name: str, where: str) -> str:
    if len(name) > LONGEST_NAME or not name.isprintable() or not re.fullmatch(NAME, name):
        raise BadRequest(
            f"{where}: {quote(name)} cannot be a name: use one line of up to {LONGEST_NAME} "
            "characters, without =, <, > or !"
        )
    return name


def read_tags(pairs: Iterable[str], where: str) -> dict[str, str]:
    """Reads NAME=VALUE, as a person types it."""
    read: dict[str, str] = {}
    for pair in pairs:
        name, has_value, value = (part.strip() for part in pair.partition("="))
        if not has_value:
            raise BadRequest(f"{where}: expected NAME=VALUE, got {quote(pair)}")
        if read.setdefault(_check_name(name, where), value) != value:
            raise BadRequest(f"{where}: {quote(name)} is given more than once")
    return read


def read_metrics(pairs: Iterable[str], where: str) -> dict[str, float]:
    given = read_tags(pairs, where).items()
    return {name: read_number(text, f"{where}: {quote(name)}") for name, text in given}


def read_number(text: str, where: str) -> float:
    if not re.fullmatch(NUMBER, text):
        raise refusal(where, "a number, such as 0.93", text)
    return A_METRIC.clean(float(text), where)


def number_text(number: float) -> str:
    """Returns the shortest text that reads back as the same number."""
    return repr(float(number)).removesuffix(".0")


class Row(NamedTuple):
    name: str
    a: str
    b: str
    change: str = ""


def side_by_side(a: Mapping[str, Any], b: Mapping[str, Any]) -> list[Row]:
    """Returns a row for each metric, tag and description that either of two versions has."""
    rows = []
    for name in sorted({*a["metrics"], *b["metrics"]}):
        old, new = a["metrics"].get(name), b["metrics"].get(name)
        change = "" if old is None or new is None or old == new else f"{new - old:+.4g}"
        shown = ("" if each is None else f"{each:.10g}" for each in (old, new))
        rows.append(Row(name, next(shown), next(shown), change))
    for name in sorted({*a["tags"], *b["tags"]}):
        rows.append(Row(name, a["tags"].get(name, ""), b["tags"].get(name, "")))
    if a["description"] or b["description"]:
        rows.append(Row("description", a["description"], b["description"]))
    return rows
