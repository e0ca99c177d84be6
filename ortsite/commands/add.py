"""ortsite add NAME VERSION PATH"""

import os
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from inference.catalogue.callers import OPERATOR
from inference.codecs.json.plain import parse_strict_object
from inference.errors import blaming
from inference.operations.ignored import ignored_by
from inference.operations.ingest.staging import Staged, staging
from inference.operations.lookups import get_version
from inference.operations.versions import add_version, check_upload
from inference.tasks.table import IMAGE, NOUNS, STATED, TEXT, obstacle
from inference.wording import size_text
from models_app.models import Origin, Version
from ortsite.commands.database import migrate, why_unserved

HUB_PREFIX = "hf:"
ROUTES = {
    TEXT: 'It takes text at /v1/embeddings, as the model "{0.model}:{0.label}"',
    IMAGE: "It takes images at /api/sessions/{0}",
}


def run(arguments: Namespace) -> None:
    given = {kind: text for kind in NOUNS if (text := getattr(arguments, kind)) is not None}
    settings = {kind: _read_settings(kind, text) for kind, text in given.items()}
    migrate()
    version = add_source(
        arguments.name,
        arguments.version,
        arguments.source,
        arguments.preset,
        settings,
        arguments.replace,
    )
    details = f"({size_text(version.size)}, digest {version.digest})"
    unserved = why_unserved()
    print(f"{version} {details} is {unserved}" if unserved else f"{version} is served {details}")
    for kind in version.adapters:
        reason = obstacle(version.adapters, kind)
        print(f"It takes no {NOUNS[kind]}: {reason}" if reason else ROUTES[kind].format(version))
    if ignored := ignored_by(get_version(arguments.name, arguments.version)):
        print(f"Ignored: {'; '.join(ignored)}")


def _read_settings(kind: str, text: str) -> dict[str, Any]:
    with blaming(f"--{kind}"):
        return STATED.fields[kind].clean(parse_strict_object(os.fsencode(text)), kind)  # type: ignore[no-any-return]


def add_source(
    name: str,
    label: str,
    source: str | Path,
    preset: str | None = None,
    stated: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Version:
    check_upload(OPERATOR, name, label, preset)
    with staging() as stage:
        if isinstance(source, str) and source.startswith(HUB_PREFIX):
            from ortsite.commands.hub import fetch  # Nothing else may reach out, or need load this.

            fetch(source.removeprefix(HUB_PREFIX), stage)
        else:
            stage.add_path(Path(source))
        staged = Staged(stage.finish(), Origin.COMMAND, stated or {})
        return add_version(OPERATOR, name, label, staged, preset, overwrite)[0]
