"""Parses --prepare-model: `a:1 b:v2(cuda=0, session_options.intra_op_num_threads=4)`, or `*`."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from inference.errors import BadRequest
from inference.schema.option_kinds import Group, Option, Table
from inference.schema.options import REQUEST_OPTIONS
from inference.wording import quote

EVERYTHING = "*"
ENTRY = re.compile(r"[\s,]*(?:(\*)|([^\s:(),]+):([^\s:(),]+)(?:\s*\(([^()]*)\))?)[\s,]*")
SETTING = re.compile(r"\s*([^=,\s]+)\s*=\s*((?:\[[^\]]*\]|[^,])*?)\s*(?:,|\Z)")
LIBRARY_OPTIONS = ("extensions", "ortextensions_path")


class Entry(NamedTuple):
    model: str
    version: str
    option: dict[str, Any]


def parse(text: str) -> list[Entry]:
    return [
        Entry(match[1] or match[2], match[3] or "", _parse_option(match[4] or ""))
        for match in _match_all(
            ENTRY, text.strip(), "MODEL:VERSION, MODEL:VERSION(key=value, ...) or *"
        )
    ]


def _match_all(pattern: re.Pattern[str], text: str, expected: str) -> list[re.Match[str]]:
    matches, at = [], 0
    while at < len(text):
        match = pattern.match(text, at)
        if not match:
            raise BadRequest(f"--prepare-model: expected {expected}, got {quote(text[at:])}")
        matches.append(match)
        at = match.end()
    return matches


def _parse_option(text: str) -> dict[str, Any]:
    option: dict[str, Any] = {}
    for match in _match_all(SETTING, text.strip(), "key=value"):
        key, value = match.groups()
        if key in LIBRARY_OPTIONS:
            library = str(Path(value).absolute()) if Path(value).exists() else value
            option.setdefault("extensions", []).append(library)
            continue
        *parents, last = _split(key)
        target = option
        for parent in parents:
            target = target.setdefault(parent, {})
            if not isinstance(target, dict):
                raise BadRequest(f"--prepare-model: {quote(parent)} has both a value and options")
        if last in target:
            raise BadRequest(f"--prepare-model: {quote(key)} is given more than once")
        target[last] = _parse_value(value)
    return option


def _split(key: str) -> list[str]:
    """Dots nest, except within a table, whose own keys may have them."""
    parts: list[str] = []
    within: Option | None = REQUEST_OPTIONS
    while "." in key and not isinstance(within, Table):
        first, _, key = key.partition(".")
        parts.append(first)
        within = within.fields.get(first) if isinstance(within, Group) else None
    return [*parts, key]


def _parse_value(text: str) -> Any:
    if text.startswith("[") and text.endswith("]"):
        return [_parse_value(item.strip()) for item in text[1:-1].split(",") if item.strip()]
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    return int(text) if re.fullmatch(r"0|-?[1-9]\d{0,19}", text) else text
