"""Proves that a version loads with its options, before any change that would serve it commits."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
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
from inference.catalogue.records import TritonSettings
from inference.engine.budget import WorkerBudget
from inference.engine.report import LoadReport
from inference.engine.spec import ModelSpec
from inference.errors import BadRequest, LoadFailed, blaming
from inference.operations.ingest.staging import Content
from inference.operations.pipelines.steps import check_steps
from inference.schema.option_effects import (
    check_axis_overrides,
    check_stated_shapes,
    ignored_options,
)
from inference.schema.options import OwnOptions, StoredOptions, resolve
from inference.schema.signature import StoredSignature
from inference.schema.triton.fields import Unservable
from inference.schema.triton.view import TritonView
from inference.wording import quote, size_text
from models_app import store
from models_app.models import Session, Version

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SessionFindings:
    """The fields of a Session that come from its load check."""

    signature: StoredSignature
    provider_options: Mapping[str, str]
    unmerged_because: str

    @classmethod
    def of(
        cls,
        report: LoadReport,
        preset: StoredOptions | None,
        own: OwnOptions,
        triton: TritonSettings,
    ) -> Self:
        """Raises Unservable if the version's config.pbtxt describes another model."""
        wants_merging = resolve(preset, own, triton.get("options", {})).max_batch_size
        signature = report.signature.with_fixed_axes(own)
        try:
            TritonView.of(signature, triton.get("config"))
        except BadRequest as error:
            raise Unservable(f"config.pbtxt: {error}") from None
        reason = report.unmerged_because if wants_merging else ""
        return cls(signature.to_json(), report.provider_options, reason)

    def has_signature_of(self, session: Session | None) -> bool:
        """Options can fix a model's axes, and so change the settings of its tasks."""
        stored = json.loads(json.dumps(self.signature))  # The database gives lists for tuples.
        return session is not None and session.signature == stored


def stored_content(version: Version) -> Content:
    with blaming(f"{version} cannot be loaded"):
        obtain_content(version.digest)
    folder = store.local_path(version.digest)
    return Content(
        folder,
        version.entry,
        version.files,
        version.digest,
        version.size,
        version.triton_config,
        version.pipeline,
    )


def spec_of(content: Content, preset: StoredOptions | None, own: OwnOptions) -> ModelSpec:
    options = options_in_effect(preset, own, content.triton_config)
    path = content.folder / content.entry
    if content.pipeline:  # It is on no device.
        return ModelSpec(content.digest, path, options, None)
    return make_spec(content.digest, path, options, content.triton_config)


def check_loading(content: Content, preset: StoredOptions | None, own: OwnOptions) -> LoadReport:
    if content.pipeline:
        return check_steps(content.pipeline)
    spec = spec_of(content, preset, own)
    options = spec.options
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

    def report_of(each: ModelSpec) -> LoadReport:
        return (is_repeatable and checker.recall(each, renew=True)) or checker.run(each)

    placed, report = checker.place(spec, report_of)
    _check_memory(placed, report)
    return report


def _check_memory(spec: ModelSpec, report: LoadReport) -> None:
    workers, budget = limits().processes, limits().budget(spec.gpu)
    needed, place = report.gpu_memory, f"on GPU {spec.gpu}"
    if spec.gpu is None:
        spec = replace(spec, own_process="own" if spec.options.isolate else "")
        needed, place = (
            WorkerBudget(limits()).cost(spec, report) * workers,
            f"for {workers} workers",
        )
    if needed > budget:
        flag = " (--memory-budget)" if spec.gpu is None else ""
        raise LoadFailed(
            f"the model needs {size_text(needed)} of memory {place}, and the budget is "
            f"{size_text(budget)}{flag}"
        )


def check_options_fit(report: LoadReport, preset: StoredOptions | None, own: OwnOptions) -> None:
    report.signature.with_fixed_axes(own)  # This refuses a shape for a name that the model lacks.
    options = resolve(preset, own)
    check_axis_overrides(options, report.signature)
    check_stated_shapes(own, report.signature)
    if ignored := ignored_options(options, on_gpu=bool(report.provider_options)):
        logger.warning("These options have no effect on this session: %s", ", ".join(ignored))
