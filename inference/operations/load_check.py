"""Proves that a version loads with its options, before any change that would serve it commits."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from inference.catalogue.loading import (
    OUTPUT_OPTIONS,
    limits,
    make_spec,
    obtain_content,
    options_in_effect,
    trials,
)
from inference.engine.report import LoadReport
from inference.errors import BadRequest, LoadFailed, blaming
from inference.operations.ingest.staging import Content
from inference.schema.option_effects import (
    check_axis_overrides,
    check_stated_shapes,
    ignored_options,
)
from inference.schema.options import resolve
from inference.wording import quote, size_text
from models_app import store
from models_app.models import Version

logger = logging.getLogger(__name__)


def stored_content(version: Version) -> Content:
    with blaming(f"{version} cannot be loaded"):
        obtain_content(version.digest)
    folder = store.local_path(version.digest)
    return Content(
        folder, version.entry, version.files, version.digest, version.size, version.triton_config
    )


def try_loading(
    content: Content, preset: Mapping[str, Any] | None, own: Mapping[str, Any]
) -> LoadReport:
    options = options_in_effect(preset, own)
    spec = make_spec(content.digest, content.folder / content.entry, options)
    outputs = [
        spec.session_options[name] for name in OUTPUT_OPTIONS if spec.session_options.get(name)
    ]
    for output in outputs:
        try:
            Path(output).parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BadRequest(
                f"cannot make a folder for {quote(Path(output).name)}: {error.strerror}"
            ) from None
    # An earlier trial still holds, unless this one has a file to write or a library to read.
    is_repeatable = not outputs and not options.get("extensions") and spec.path.exists()
    report = (is_repeatable and trials().recall(spec, renew=True)) or trials().run(spec)
    if spec.gpu is None:
        needed, flag = (
            report.memory_per_worker(limits().processes) * limits().processes,
            " (--memory-budget)",
        )
    else:
        needed, flag = report.gpu_memory * limits().workers_on(spec.gpu), f" on GPU {spec.gpu}"
    if needed > limits().budget(spec.gpu):
        raise LoadFailed(
            f"the model needs {size_text(needed)} of memory for {limits().workers_on(spec.gpu)} "
            f"workers, and the budget is {size_text(limits().budget(spec.gpu))}{flag}"
        )
    return report


def check_options_fit(
    report: LoadReport, preset: Mapping[str, Any] | None, own: Mapping[str, Any]
) -> None:
    report.signature.with_fixed_axes(own)  # This refuses a shape for a name that the model lacks.
    options = resolve(preset, own)
    check_axis_overrides(options, report.signature)
    check_stated_shapes(own, report.signature)
    if ignored := ignored_options(options, on_gpu=bool(report.provider_options)):
        logger.warning("These options have no effect on this session: %s", ", ".join(ignored))


def session_fields(
    report: LoadReport, preset: Mapping[str, Any] | None, own: Mapping[str, Any]
) -> dict[str, Any]:
    """The fields of a Session that come from its trial."""
    wants_merging = (preset or {}).get("max_batch_size")
    return {
        "signature": report.signature.with_fixed_axes(own).to_json(),
        "provider_options": report.provider_options,
        "unmerged_because": report.unmerged_because if wants_merging else "",
    }
