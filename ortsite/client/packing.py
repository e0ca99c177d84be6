"""Makes an upload's body from what `ortsite add` names, with the files that a local one takes."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import platformdirs

from inference.operations.ingest import archives, sources
from inference.system.tars import Tar, blocks_of
from ortsite import flags
from ortsite.hub import PREFIX, refuse_bare_repository


class Packed(NamedTuple):
    size: int
    blocks: Iterable[bytes]
    source: str = ""  # the commit and the file, if it is from Hugging Face


@contextmanager
def packed(source: str, may_install: bool) -> Iterator[Packed]:
    if source.startswith(PREFIX):
        with _fetched(source, may_install) as (folder, exact):
            yield _pack(folder)._replace(source=exact)
    else:
        refuse_bare_repository(source)
        yield _pack(Path(source))


def _pack(path: Path) -> Packed:
    sources.check_readable(path, None)
    is_archive = not path.is_dir() and archives.is_archive(path)
    files = {} if is_archive else sources.files_at(path, None, _external_data)
    if is_archive or files == {sources.MODEL_FILE: path}:  # These go as they are.
        size = path.stat().st_size
        return Packed(size, blocks_of(path, size))
    for name, file in files.items():
        sources.clean_name(name)
        sources.check_readable(file, None)
    tar = Tar(files, 0)
    return Packed(len(tar), tar)


def _external_data(model: Path) -> list[str]:
    return sources.external_data(model, flags.FLAGS["load_timeout"].value())


@contextmanager
def _fetched(source: str, may_install: bool) -> Iterator[tuple[Path, str]]:
    """The server never contacts Hugging Face, so the model is fetched and converted here.

    That code needs Django's settings, which get a data folder that lasts only this long.
    """
    import django

    with tempfile.TemporaryDirectory(prefix="ortsite-") as data:
        flags.use_scratch_data(data)
        if not flags.CONVERTER_DIR.value():
            kept = platformdirs.user_cache_path("ortsite") / "converter"
            os.environ[flags.CONVERTER_DIR.variable] = str(kept)
        django.setup()
        from inference.operations.ingest.staging import staging
        from ortsite.hub.fetching import fetch

        with staging() as stage:
            exact = fetch(source, stage, may_install)
            yield stage.finish().folder, exact
