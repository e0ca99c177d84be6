"""Adds a version from a path or from Hugging Face, on the server's own host."""

from collections.abc import Mapping
from pathlib import Path

from inference.catalogue.callers import OPERATOR
from inference.operations.ingest.staging import Staged, staging
from inference.operations.notes import clean_notes
from inference.operations.versions import add_version, check_upload
from inference.tasks.table import STATED
from models_app.models import Origin, Version
from ortsite.hub import PREFIX, refuse_bare_repository


def add_source(
    name: str,
    label: str,
    source: str | Path,
    preset: str | None = None,
    stated: Mapping[str, object] | None = None,
    overwrite: bool = False,
    may_install: bool = False,
    notes: Mapping[str, object] | None = None,
) -> Version:
    check_upload(OPERATOR, name, label, preset)
    stated, notes = STATED.clean(dict(stated or {}), "settings"), clean_notes(notes or {})
    with staging() as stage:
        fetched = ""
        if isinstance(source, str) and source.startswith(PREFIX):
            from ortsite.hub.fetching import fetch  # Nothing else may reach out, or need load this.

            fetched = fetch(source, stage, may_install)
        else:
            refuse_bare_repository(source)
            stage.add_path(Path(source))
        staged = Staged(stage.finish(), Origin.COMMAND, stated, fetched, notes)
        return add_version(OPERATOR, name, label, staged, preset, overwrite)[0]
