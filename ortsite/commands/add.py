"""ortsite add NAME VERSION PATH"""

import os
import re
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path

from inference.catalogue.callers import OPERATOR
from inference.codecs.json.plain import parse_strict_object
from inference.errors import NotFound, blaming
from inference.operations.ignored import ignored_by
from inference.operations.ingest.staging import Staged, staging
from inference.operations.lookups import get_version
from inference.operations.versions import add_version, check_upload
from inference.tasks.table import ADAPTERS
from inference.tasks.task import Adapter
from inference.wording import quote, size_text
from models_app.models import Origin, Version
from ortsite.commands.database import migrate, why_unserved
from ortsite.hub import PREFIX

REPOSITORY = re.compile(r"(?:https://[\w.-]+/)?([\w-]+/[\w.-]+(?<!\.onnx))")


def run(arguments: Namespace) -> None:
    settings = {
        name: _read_settings(task, text)
        for name, task in ADAPTERS.items()
        if (text := getattr(arguments, name)) is not None
    }
    migrate()
    version = add_source(
        arguments.name,
        arguments.version,
        arguments.source,
        arguments.preset,
        settings,
        arguments.replace,
        arguments.install_converter,
    )
    details = f"({size_text(version.size)}, digest {version.digest})"
    unserved = why_unserved()
    print(f"{version} {details} is {unserved}" if unserved else f"{version} is served {details}")
    if version.source:
        print(f"It is from {version.source}")
    for name in version.adapters:
        task = ADAPTERS[name]
        if reason := task.why_unsupported(version.adapters):
            print(f"It takes no {task.noun}: {reason}")
        else:
            print(f"It takes {task.usage(version.model.name, version.label)}")
    if ignored := ignored_by(get_version(arguments.name, arguments.version)):
        print(f"Ignored: {'; '.join(ignored)}")


def _read_settings(task: Adapter, text: str) -> object:
    with blaming(f"--{task.name}"):
        return task.stated.clean(parse_strict_object(os.fsencode(text)), task.name)


def _refuse_bare_repository(source: str | Path) -> None:
    """Other servers take a repository's name as it is. Here, that would be a path."""
    if (match := REPOSITORY.fullmatch(str(source))) and not Path(source).parent.exists():
        raise NotFound(
            f"there is no file or folder {quote(str(source))}. For a model on Hugging Face, "
            f"give {PREFIX}{match[1]}"
        )


def add_source(
    name: str,
    label: str,
    source: str | Path,
    preset: str | None = None,
    stated: Mapping[str, object] | None = None,
    overwrite: bool = False,
    may_install: bool = False,
) -> Version:
    check_upload(OPERATOR, name, label, preset)
    with staging() as stage:
        fetched = ""
        if isinstance(source, str) and source.startswith(PREFIX):
            from ortsite.hub.fetching import fetch  # Nothing else may reach out, or need load this.

            fetched = fetch(source, stage, may_install)
        else:
            _refuse_bare_repository(source)
            stage.add_path(Path(source))
        staged = Staged(stage.finish(), Origin.COMMAND, stated or {}, fetched)
        return add_version(OPERATOR, name, label, staged, preset, overwrite)[0]
