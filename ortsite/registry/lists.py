"""ortsite list and changes"""

import json
from argparse import Namespace
from datetime import UTC, datetime
from typing import Any

from inference.errors import BadRequest
from inference.schema.notes import number_text
from inference.wording import shorten, size_text
from ortsite.client.base import model_path
from ortsite.client.connecting import connect
from ortsite.client.output import report, table

LONGEST_CELL = 60


def show(arguments: Namespace) -> None:
    name, client = arguments.name, connect(arguments)
    filters = {each: getattr(arguments, each) for each in ("search", "tag", "metric", "order")}
    is_search = any(value not in (None, []) for value in filters.values())
    if arguments.version is not None:
        if is_search:
            raise BadRequest("give either a version, or what to search for")
        version = client.call("GET", model_path(name, "versions", arguments.version))
        report(arguments, version, *describe_version(version))
    elif name is not None or is_search:
        path = "/api/versions" if name is None else model_path(name, "versions")
        versions = list(client.each(path, arguments.limit, **filters))
        head = ["VERSION", "ALIASES", "SERVED", "ADDED", "METRICS", "TAGS", "DESCRIPTION"]
        report(arguments, versions, *table(head, *map(_version_row, versions)))
    else:
        models = list(client.each("/api/models", arguments.limit))
        head = ["MODEL", "VERSIONS", "ALIASES", "DESCRIPTION"]
        report(arguments, models, *table(head, *map(_model_row, models)))


def _model_row(model: Any) -> list[str]:
    brief = [_pairs(model["aliases"]), model["description"]]
    return [model["name"], str(len(model["versions"])), *map(_cell, brief)]


def _version_row(version: Any) -> list[str]:
    metrics = {name: f"{value:.6g}" for name, value in version["metrics"].items()}
    return [
        f"{version['model']}/{version['version']}",
        ", ".join(version["aliases"]),
        "yes" if version["served"] else "no",
        time_text(version["created_at"]),
        *map(_cell, (_pairs(metrics), _pairs(version["tags"]), version["description"])),
    ]


def describe_version(version: Any) -> list[str]:
    rows = [
        ("version", f"{version['model']}/{version['version']}"),
        *(("description", line) for line in version["description"].splitlines()),
        ("aliases", ", ".join(version["aliases"])),
        ("served", "yes" if version["served"] else "no"),
        ("preset", version["preset"]),
        ("added", time_text(version["created_at"])),
        ("source", version["source"]),
        ("size", size_text(version["size"])),
        ("digest", version["digest"]),
        *((f"input {name}", kind) for name, kind in version["inputs"].items()),
        *((f"output {name}", kind) for name, kind in version["outputs"].items()),
        *((f"metric {name}", number_text(value)) for name, value in version["metrics"].items()),
    ]
    tags = ((f"tag {name}", value) for name, value in version["tags"].items())
    return table(*(row for row in rows if row[1]), *tags)


def changes(arguments: Namespace) -> None:
    filters = {each: getattr(arguments, each) for each in ("action", "actor", "since")}
    pages = connect(arguments).each(
        "/api/changes", arguments.limit, model=arguments.name, **filters
    )
    found = list(pages)
    rows = (
        (time_text(each["at"]), each["actor"], each["action"], each["target"], _outcome(each))
        for each in found
    )
    report(arguments, found, *table(("TIME", "ACTOR", "ACTION", "TARGET", "AFTER"), *rows))


def _outcome(change: Any) -> str:
    after = change["after"]
    if isinstance(after, dict):
        after = {name: value for name, value in after.items() if value is not None}
    return _cell(json.dumps(after, ensure_ascii=False)) if after else ""


def time_text(moment: str) -> str:
    return f"{datetime.fromisoformat(moment).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def _pairs(values: dict[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items())


def _cell(text: str) -> str:
    return shorten(" ".join(text.split()), LONGEST_CELL)
