"""Keeps a request from making the server read, write or load anything outside its own folders."""

import re
from pathlib import Path

from django.conf import settings

from inference.catalogue.callers import Caller
from inference.catalogue.loading import OUTPUT_OPTIONS, extension_path
from inference.errors import BadRequest, Forbidden
from inference.operations.ingest.sources import inside
from inference.schema.options import StoredOptions
from inference.wording import quote

# Any other entry is passed on, so that one which is new in the runtime needs no change here.
NAMES_A_PLACE = re.compile(
    r"(?:\A|[._])(?:file|filename|filepath|path|dir|directory|folder|root|address|ptr|pointer)(?:[._]|\Z)"
    r"|debug_layout_transformation|ep\.context_enable|enable_profiling|partitioning_settings"
    r"|user_compute_stream|gpu_external|cuda_graph|collect_node_memory_stats",
    re.IGNORECASE,
)
OWN_FILES = ("db.sqlite3", "secret-key")


def check_options(caller: Caller, options: StoredOptions, kept: StoredOptions) -> None:
    """`kept` is what is stored already, which the operator may have set and others may leave be."""
    if caller.is_operator:
        return
    for library in options.get("extensions", ()):
        if library not in kept.get("extensions", ()):
            _check_extension(caller, library)
    chosen, before = options.get("session_options", {}), kept.get("session_options", {})
    for name in OUTPUT_OPTIONS:
        if chosen.get(name) and chosen[name] != before.get(name):
            caller.require_all_models(f"`{name}`")
            _check_output(name, chosen[name])
    for key, value in chosen.get("config_entries", {}).items():
        if NAMES_A_PLACE.search(key) and before.get("config_entries", {}).get(key) != value:
            raise BadRequest(
                f"the config entry {quote(key)} names a file or an address, so it can be set only "
                "on the server's command line"
            )


def _check_extension(caller: Caller, library: str) -> None:
    caller.require_all_models("`extensions`")
    if not settings.EXTENSION_DIR:
        raise Forbidden("custom-op libraries can be loaded only if the server has --extension-dir")
    if not inside(extension_path(library), settings.EXTENSION_DIR):
        raise Forbidden(f"the library {quote(library)} is outside --extension-dir")
    if not extension_path(library).is_file():
        raise BadRequest(f"there is no library {quote(library)} in --extension-dir")


def _check_output(name: str, value: str) -> None:
    path = (settings.DATA_DIR / value).resolve()
    if not inside(path, settings.DATA_DIR) or path == settings.DATA_DIR.resolve():
        raise Forbidden(f"{name}: {quote(value)} is outside the data folder")
    reserved = (
        *(settings.RUN_FOLDER.root, settings.CACHE_DIR, settings.CONTENT_DIR, settings.UPLOAD_DIR),
        *(settings.MODEL_DIR, settings.EXTENSION_DIR, settings.CONVERTER_DIR),
    )
    top = path.relative_to(settings.DATA_DIR.resolve()).parts[0]
    if top.startswith(OWN_FILES) or any(
        folder and inside(path, folder) and not inside(settings.DATA_DIR, folder)
        for folder in reserved
    ):
        raise Forbidden(f"{name}: {quote(value)} is among the server's own files")


def model_file(caller: Caller, given: str) -> Path:
    """Returns the file that a create request's `path` names."""
    if caller.is_operator:
        return Path(given) if Path(given).exists() else Path(settings.MODEL_DIR, given)
    caller.require_all_models("`path`")
    for path in (Path(settings.MODEL_DIR, given), Path(given)):
        if inside(path, settings.MODEL_DIR) and path.exists():
            return path
    if not inside(Path(settings.MODEL_DIR, given), settings.MODEL_DIR):
        raise Forbidden(f"the path {quote(given)} is outside the model folder (--model-dir)")
    return Path(settings.MODEL_DIR, given)
