"""Proves that a version loads with its options, before any change that would serve it commits."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from inference.catalogue.loading import (
    OUTPUT_OPTIONS,
    limits,
    load_checker,
    make_spec,
    obtain_content,
    options_in_effect,
)
from inference.engine.report import LoadReport
from inference.errors import BadRequest, LoadFailed, blaming
from inference.operations.ingest.staging import Content
from inference.schema.option_effects import (
    check_axis_overrides,
    check_stated_shapes,
    ignored_options,
)
from inference.schema.options import OwnOptions, StoredOptions, resolve
from inference.schema.signature import StoredSignature
from inference.wording import quote, size_text
from models_app import store
from models_app.models import Version

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SessionFindings:
    """The fields of a Session that come from its load check."""

    signature: StoredSignature
    provider_options: Mapping[str, str]
    unmerged_because: str

    @classmethod
    def of(cls, report: LoadReport, preset: StoredOptions | None, own: OwnOptions) -> Self:
        wants_merging = resolve(preset, own).max_batch_size
        signature = report.signature.with_fixed_axes(own).to_json()
        reason = report.unmerged_because if wants_merging else ""
        return cls(signature, report.provider_options, reason)


def stored_content(version: Version) -> Content:
    with blaming(f"{version} cannot be loaded"):
        obtain_content(version.digest)
    folder = store.local_path(version.digest)
    return Content(
        folder, version.entry, version.files, version.digest, version.size, version.triton_config
    )


def check_loading(content: Content, preset: StoredOptions | None, own: OwnOptions) -> LoadReport:
    options = options_in_effect(preset, own)
    spec = make_spec(content.digest, content.folder / content.entry, options)
    outputs = [path for name in OUTPUT_OPTIONS if (path := options.session_options.get(name))]
    for output in outputs:
        try:
            Path(output).parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BadRequest(
                f"cannot make a folder for {quote(Path(output).name)}: {error.strerror}"
            ) from None
    # An earlier check still holds, unless this one has a file to write or a library to read.
    is_repeatable = not outputs and not options.extensions and spec.path.exists()
    checker = load_checker()
    report = (is_repeatable and checker.recall(spec, renew=True)) or checker.run(spec)
    _check_memory(report, spec.gpu)
    return report


def _check_memory(report: LoadReport, gpu: int | None) -> None:
    workers, budget = limits().workers_on(gpu), limits().budget(gpu)
    each = report.memory_per_worker(workers) if gpu is None else report.gpu_memory
    if each * workers > budget:
        place = "(--memory-budget)" if gpu is None else f"on GPU {gpu}"
        raise LoadFailed(
            f"the model needs {size_text(each * workers)} of memory for {workers} workers, "
            f"and the budget is {size_text(budget)} {place}"
        )


def check_options_fit(report: LoadReport, preset: StoredOptions | None, own: OwnOptions) -> None:
    report.signature.with_fixed_axes(own)  # This refuses a shape for a name that the model lacks.
    options = resolve(preset, own)
    check_axis_overrides(options, report.signature)
    check_stated_shapes(own, report.signature)
    if ignored := ignored_options(options, on_gpu=bool(report.provider_options)):
        logger.warning("These options have no effect on this session: %s", ", ".join(ignored))
