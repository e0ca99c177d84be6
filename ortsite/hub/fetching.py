"""Stages the model that `hf:OWNER/REPO` names: the repository's own export, or a conversion."""

import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath

from django.conf import settings

from inference.errors import BadRequest, NotFound, Unavailable, blaming
from inference.operations.ingest.entries import choose_entry
from inference.operations.ingest.staging import MODEL_FILE, Stage, external_data
from inference.tasks import files
from inference.wording import quote, quote_all
from ortsite.hub import PREFIX, plans
from ortsite.hub.conversion import convert
from ortsite.hub.environment import Environment
from ortsite.hub.repository import Repository

SOURCE = re.compile(r"(?://|https://huggingface\.co/)?([^@:]+)(?:@([^:]+))?(?::(.+))?")
# The hub's tag for a repository that is another one's weights in a new format.
CONVERTED_FROM = "base_model:quantized:"


def fetch(source: str, stage: Stage, may_install: bool) -> str:
    """Returns the source again, with its commit and its file."""
    parts = SOURCE.fullmatch(source.removeprefix(PREFIX))
    if not parts:
        raise BadRequest(f"expected hf:OWNER/REPO[@REVISION][:FILE], got {quote(source)}")
    repository, chosen = Repository(parts[1], parts[2]), parts[3]
    environment = Environment(settings.CONVERTER_DIR, may_install)
    exports = [name for name in repository.files if name.endswith(".onnx")]
    if chosen is None and exports:
        with suppress(BadRequest):
            chosen = choose_entry(exports, MODEL_FILE)
    weights = plans.weight_files(repository)
    if chosen in exports:
        _add_export(repository, chosen, stage, environment)
    elif chosen in weights or not (chosen or exports):
        with blaming(f"{quote(repository.name)} cannot be converted"):
            plan = plans.for_model(repository, chosen)
            _add_folder(convert(repository, plan, environment), stage)
        chosen = plan.weights
        _add_present(repository, files.ALL_FILES, chosen, stage, without=plan.left_out)
        _add_modules(repository, chosen, stage)
    else:
        choices = quote_all([*exports, *weights]) or "none"
        raise BadRequest(f"name one of its models, as hf:{repository.name}:FILE. It has {choices}")
    return repository.source(chosen)


def _add_export(repository: Repository, entry: str, stage: Stage, environment: Environment) -> None:
    folder, model = PurePosixPath(entry).parent, repository.download(entry)
    stage.add_file(MODEL_FILE, model, None)
    for name in external_data(model):
        stage.add_file(name, repository.download((folder / name).as_posix()), None)
    try:
        if plan := plans.for_export(repository, entry):
            _add_folder(convert(repository, plan, environment), stage)
    except (BadRequest, Unavailable) as error:  # The export still takes tensors.
        print(f"Some of its files could not be converted: {error}", file=sys.stderr)
    _add_present(repository, files.ALL_FILES, entry, stage)
    _add_modules(repository, entry, stage)
    if files.TOKENIZER in stage and files.MODULES not in stage:
        tags = repository.tags
        origins = [each.removeprefix(CONVERTED_FROM) for each in tags if CONVERTED_FROM in each]
        if len(origins) == 1:
            _add_pooling_of(origins[0], stage)


def _add_folder(folder: Path, stage: Stage) -> None:
    for file in sorted(folder.rglob("*")):
        if file.is_file():
            stage.add_file(file.relative_to(folder).as_posix(), file, None)


def _add_present(
    repository: Repository,
    names: Iterable[str],
    entry: str,
    stage: Stage,
    without: tuple[str, ...] = (),
) -> None:
    listing = files.Folder(Path(), entry, repository.files)
    for name in names:
        if name not in stage and name not in without and (place := listing.find(name)):
            stage.add_file(name, repository.download(place), None)


def _add_modules(repository: Repository, entry: str, stage: Stage) -> None:
    with suppress(BadRequest):  # The version will say what is wrong with its modules.json.
        names = files.module_files(repository.json(files.MODULES, list))
        _add_present(repository, names, entry, stage)


def _add_pooling_of(name: str, stage: Stage) -> None:
    """Conversions often leave out sentence-transformers' files."""
    try:
        origin = Repository(name)
    except NotFound:  # It is gone or gated. The version then says that it lacks the files.
        return
    if files.MODULES in origin.files:
        print(f"Taking the pooling from {name!r}, which this is a conversion of.", file=sys.stderr)
        _add_present(origin, files.SENTENCE_FILES, MODEL_FILE, stage)
        _add_modules(origin, MODEL_FILE, stage)
