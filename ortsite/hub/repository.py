"""One commit of a repository on Hugging Face."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx2
from huggingface_hub import hf_hub_download, model_info
from huggingface_hub.errors import (
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
    OfflineModeIsEnabled,
)

from inference.errors import BadRequest, NotFound, Unavailable
from inference.tasks.files import read_json
from inference.wording import quote
from ortsite.hub import PREFIX


class Repository:
    def __init__(self, name: str, revision: str | None = None) -> None:
        self.name = name
        with _failures_explained(f"{name}@{revision}" if revision else name):
            info = model_info(name, revision=revision)
        self.commit = str(info.sha)
        self.tags = info.tags or []
        self.files = [each.rfilename for each in info.siblings or ()]

    def download(self, file: str) -> Path:
        """Downloads into Hugging Face's cache, with its progress bar."""
        with _failures_explained(f"{self.name}:{file}"):
            return Path(hf_hub_download(self.name, file, revision=self.commit))

    def json(self, file: str, kind: type = dict) -> Any:
        """Returns an empty value if there is no such file."""
        return read_json(self.download(file), kind) if file in self.files else kind()

    def source(self, file: str) -> str:
        """Returns what `ortsite add` takes to fetch this very file again."""
        return f"{PREFIX}{self.name}@{self.commit}:{file}"


@contextmanager
def _failures_explained(wanted: str) -> Iterator[None]:
    try:
        yield
    except HFValidationError as error:
        raise BadRequest(str(error)) from None
    except HfHubHTTPError as error:
        status = error.response.status_code
        raise (NotFound if status < 429 else Unavailable)(
            f"Hugging Face answered {status} for {quote(wanted)}. Check its name; for a private or "
            "gated model, set HF_TOKEN"
        ) from None
    except (httpx2.HTTPError, LocalEntryNotFoundError, OfflineModeIsEnabled) as error:
        raise Unavailable(f"Hugging Face cannot be reached: {error}") from None
