"""ortsite add, annotate and remove"""

import os
from argparse import Namespace
from typing import Any

from inference.codecs.json.plain import parse_strict_object
from inference.errors import BadRequest, blaming
from inference.schema.notes import NOTES, read_metrics, read_tags
from inference.wording import quote, size_text
from ortsite.client.base import Addition, model_path
from ortsite.client.connecting import connect
from ortsite.client.output import report
from ortsite.registry.arguments import ADAPTERS
from ortsite.registry.lists import describe_version


def add(arguments: Namespace) -> None:
    stated = {}
    for name in ADAPTERS:
        if (text := getattr(arguments, name)) is not None:
            with blaming(f"--{name}"):
                stated[name] = parse_strict_object(os.fsencode(text))
    addition = Addition(
        arguments.name,
        arguments.version,
        arguments.source,
        arguments.preset,
        stated,
        _read_notes(arguments),
        arguments.replace,
        arguments.install_converter,
    )
    client = connect(arguments)
    version = client.add(addition)
    name, unserved = f"{version['model']}/{version['version']}", client.why_unserved()
    details = f"({size_text(version['size'])}, digest {version['digest']})"
    lines = [f"{name} {details} is {unserved}" if unserved else f"{name} is served {details}"]
    if version["source"]:
        lines.append(f"It is from {version['source']}")
    lines += [f"It takes {each}" for each in version.get("takes", ())]
    if version["ignored"]:
        lines.append(f"Ignored: {'; '.join(version['ignored'])}")
    lines += version.get("hints", ())
    report(arguments, version, *lines)


def annotate(arguments: Namespace) -> None:
    notes = _read_notes(arguments)
    for field, names in (("tags", arguments.remove_tag), ("metrics", arguments.remove_metric)):
        for name in names:
            if notes.setdefault(field, {}).setdefault(name, None) is not None:
                raise BadRequest(f"{quote(name)} cannot be both set and removed")
    if not notes:
        raise BadRequest("give something to change, such as --tag NAME=VALUE")
    path = model_path(arguments.name, "versions", arguments.version)
    version = connect(arguments).call("PATCH", path, notes)
    report(arguments, version, *describe_version(version))


def _read_notes(arguments: Namespace) -> dict[str, Any]:
    notes: dict[str, object] = {}
    if arguments.description is not None:
        notes["description"] = arguments.description
    if arguments.tag:
        notes["tags"] = read_tags(arguments.tag, "--tag")
    if arguments.metric:
        notes["metrics"] = read_metrics(arguments.metric, "--metric")
    return NOTES.clean(notes, "notes")


def remove(arguments: Namespace) -> None:
    name, label, client = arguments.name, arguments.version, connect(arguments)
    if label is None:
        client.call("DELETE", model_path(name), force=arguments.force)
    else:
        # For `latest`, this tells the user which version has gone.
        label = client.call("GET", model_path(name, "versions", label))["version"]
        client.call("DELETE", model_path(name, "versions", label), force=arguments.force, stop=True)
    removed = name if label is None else f"{name}/{label}"
    report(arguments, {"model": name, "version": label, "removed": True}, f"{removed} is removed")
