"""Finds files that a copy has left unfinished, and that would load all the same.

The load check refuses a model that is cut short. The start of a config or of a label file is valid.
"""

from pathlib import Path
from typing import Any

from django.conf import settings

from inference.errors import BadRequest
from inference.operations.ingest import model_folder, triton_config
from inference.schema.triton.messages import config_of
from inference.wording import quote
from models_app import store
from models_app.models import Origin, Version


def check_whole(name: str) -> None:
    """Raises BadRequest if a file is only the beginning of the one that is being served."""
    folder = Path(settings.MODEL_DIR, name)
    served = Version.objects.filter(model__name=name, origin=Origin.FOLDER, session__isnull=False)
    for version in served:
        stored = store.local_path(version.digest)
        before = config_of(version.triton_config.get("config"))
        if _is_start_of(folder, stored, triton_config.FILE) and _has_lost_ports(name, before):
            raise _cut_short(triton_config.FILE)
        still_named = triton_config.label_files(model_folder.config(name)).values()
        for file in set(still_named).intersection(version.files):
            if _is_start_of(folder, stored, file):
                raise _cut_short(file)


def _is_start_of(folder: Path, stored: Path, file: str) -> bool:
    if not (stored / file).is_file():
        return False
    whole = (stored / file).read_bytes().rstrip()
    if not (folder / file).is_file():
        return True
    with (folder / file).open("rb") as new:
        start = new.read(len(whole))
    return len(start) < len(whole) and whole.startswith(start)


def _has_lost_ports(name: str, before: Any) -> bool:
    """Someone may well delete a config's last setting, but hardly its inputs or outputs."""
    now = model_folder.config(name)
    counts = ((len(each.input), len(each.output)) for each in (now, before))
    is_emptied = bool(before.ListFields()) and not now.ListFields()
    return is_emptied or next(counts) != next(counts)


def _cut_short(file: str) -> BadRequest:
    return BadRequest(
        f"{quote(file)} is missing, or is only the start of the one that is being served, as if a "
        "copy had stopped. If that is meant, make a load call"
    )
