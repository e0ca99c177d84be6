"""Fetches an ONNX export from Hugging Face, for `ortsite add NAME VERSION hf:ORG/REPO`."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path, PurePosixPath

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import httpx2
from huggingface_hub import ModelInfo, hf_hub_download, model_info
from huggingface_hub.errors import HfHubHTTPError, HFValidationError

from inference.errors import BadRequest, NotFound, Unavailable
from inference.operations.ingest.staging import MODEL_FILE, Stage, choose_entry, external_data
from inference.tasks import files
from inference.wording import quote, quote_all

SOURCE = re.compile(r"(?://|https://huggingface\.co/)?([^@:]+)(?:@([^:]+))?(?::(.+))?")
# The hub's tag for a repository that is another one's weights in a new format.
CONVERTED_FROM = "base_model:quantized:"


class Repository:
    def __init__(self, name: str, revision: str | None = None) -> None:
        self.name = name
        self.info: ModelInfo = model_info(name, revision=revision)
        self.files = [each.rfilename for each in self.info.siblings or ()]

    def download(self, file: str) -> Path:
        """Downloads into Hugging Face's cache, with its progress bar.

        All files are of one commit.
        """
        return Path(hf_hub_download(self.name, file, revision=self.info.sha))


def fetch(source: str, stage: Stage) -> None:
    parts = SOURCE.fullmatch(source)
    if not parts:
        raise BadRequest(f"expected hf:ORG/REPO[@REVISION][:FILE], got {quote(source)}")
    try:
        _fetch(Repository(parts[1], parts[2]), parts[3], stage)
    except HFValidationError as error:
        raise BadRequest(str(error)) from None
    except HfHubHTTPError as error:
        status = error.response.status_code
        raise (NotFound if status < 429 else Unavailable)(
            f"Hugging Face answered {status} for {quote(source)}. Check its name; for a private or "
            "gated model, set HF_TOKEN"
        ) from None
    except httpx2.HTTPError as error:
        raise Unavailable(f"Hugging Face cannot be reached: {error}") from None


def _fetch(repository: Repository, chosen: str | None, stage: Stage) -> None:
    entry = _choose(repository, chosen)
    folder, model = PurePosixPath(entry).parent, repository.download(entry)
    stage.add_file(MODEL_FILE, model, None)
    for name in external_data(model):
        stage.add_file(name, repository.download((folder / name).as_posix()), None)
    _add_present(repository, files.ALL_FILES, entry, stage)
    if files.TOKENIZER in stage and files.MODULES not in stage:
        tags = repository.info.tags or ()
        origins = [each.removeprefix(CONVERTED_FROM) for each in tags if CONVERTED_FROM in each]
        if len(origins) == 1:
            _add_pooling_of(origins[0], stage)


def _choose(repository: Repository, chosen: str | None) -> str:
    models = [name for name in repository.files if name.endswith(".onnx")]
    if not models:
        raise NotFound(
            f"{quote(repository.name)} has no .onnx file. Use a repository with an ONNX export, or "
            "make one with `optimum-cli export onnx`"
        )
    if chosen is None:
        with suppress(BadRequest):
            return choose_entry(models, MODEL_FILE)
    if chosen not in models:
        raise BadRequest(f"name one of {quote_all(models)}, as hf:{repository.name}:FILE")
    return chosen


def _add_present(repository: Repository, names: tuple[str, ...], entry: str, stage: Stage) -> None:
    listing = files.Folder(Path(), entry, repository.files)
    for name in names:
        if name not in stage and (place := listing.find(name)):
            stage.add_file(name, repository.download(place), None)


def _add_pooling_of(name: str, stage: Stage) -> None:
    """Conversions often leave out sentence-transformers' files."""
    try:
        origin = Repository(name)
    except HfHubHTTPError:  # It is gone or gated. The version then says that it lacks the files.
        return
    if files.MODULES in origin.files:
        print(f"Taking the pooling from {name!r}, which this is a conversion of.", file=sys.stderr)
        _add_present(origin, files.SENTENCE_FILES, MODEL_FILE, stage)
