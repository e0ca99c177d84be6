"""Turns the settings and a session's options into the plain values that the engine takes."""

from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from django.conf import settings

from inference.catalogue.records import TritonSettings
from inference.engine.devices import choose_gpu, find_cuda
from inference.engine.limits import Limits
from inference.engine.load_check.checker import LoadChecker
from inference.engine.process.link import free_gpu
from inference.engine.spec import ModelSpec
from inference.errors import LoadFailed, Unavailable
from inference.schema.options import Options, OwnOptions, StoredOptions, resolve
from inference.system.resources import usable_cpus, usable_memory
from models_app import store

MOST_PROCESSES = 16
BUDGET_SHARE = 0.6
RUN_SHARE = 0.3
OUTPUT_OPTIONS = ("profile_file_prefix", "optimized_model_filepath")


@cache
def limits() -> Limits:
    gpus, cpus = find_cuda().gpus, usable_cpus()
    processes = settings.PROCESSES or max(len(gpus), min(cpus, MOST_PROCESSES))
    return Limits(
        cpus,
        min(processes, settings.RUNS_AT_ONCE or processes),
        settings.RUNS_AT_ONCE,
        settings.MEMORY_BUDGET or int(usable_memory() * BUDGET_SHARE),
        gpus,
        settings.RUN_MEMORY_LIMIT or int(usable_memory() * RUN_SHARE / min(processes, 2)),
        settings.REQUEST_TIMEOUT,
        settings.GPU_THREADS,
    )


@cache
def load_checker() -> LoadChecker:
    # While it loads, a model is in memory as a file, as a graph and as its optimised form.
    memory = min(0.8 * usable_memory(), max(3 * limits().memory_budget, 2 * 2**30))
    freeing = partial(free_gpu, settings.RUN_FOLDER)
    return LoadChecker(settings.CACHE_DIR, settings.LOAD_TIMEOUT, int(memory), freeing)


def options_in_effect(
    preset: StoredOptions | None, own: OwnOptions, triton: TritonSettings
) -> Options:
    """Returns the preset under the session's own options, with every path made absolute."""
    options = resolve(preset, own, triton.get("options", {}))
    libraries = [str(extension_path(library)) for library in options.extensions]
    paths = {name: options.session_options.get(name) for name in OUTPUT_OPTIONS}
    if options.session_options.get("enable_profiling") and not paths["profile_file_prefix"]:
        paths["profile_file_prefix"] = "profiles/profile"
    absolute = {name: str(settings.DATA_DIR / path) for name, path in paths.items() if path}
    return replace(
        options, extensions=libraries, session_options={**options.session_options, **absolute}
    )


def extension_path(library: str) -> Path:
    return Path(settings.EXTENSION_DIR or "", library)


def make_spec(
    digest: str, path: Path, options: Options, triton: TritonSettings, worker: int = 0
) -> ModelSpec:
    gpu = choose_gpu(options, find_cuda(), worker)
    return ModelSpec(digest, path, options, gpu, triton_config=triton.get("config", {}))


def obtain_content(digest: str) -> None:
    """Makes sure that this host has a version's files, and that they are as they were stored."""
    try:
        damage = store.obtain(digest)
    except OSError as error:
        raise Unavailable(f"its files cannot be fetched: {error}") from None
    if damage:
        raise LoadFailed(damage)
