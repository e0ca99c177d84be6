"""Makes the forms of a version, and tries them."""

import hashlib
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from django.conf import settings

from inference.catalogue.loading import limits, load_checker
from inference.catalogue.output_labels import OutputLabels
from inference.codecs.exchange import TensorExchange
from inference.engine.load_check.checker import LoadChecker
from inference.engine.spec import ModelSpec
from inference.errors import LoadFailed
from inference.operations.checks.evaluating import Candidate, request_of, target_of
from inference.operations.ingest.staging import MODEL_FILE
from inference.tuning.children import Children
from inference.tuning.inputs import Input, split_inputs
from inference.tuning.steps import Calibrate, MakeForm, Measure, Original
from inference.tuning.trials import FORMS, ORIGINAL, Ranges, Trial, forms_for, plan_trials
from inference.wording import quote
from models_app import store
from models_app.models import Version

NEEDS_EXTERNAL_DATA = 1.5 * 2**30
# A step may take as long as this many loads, and a measurement also this many times its seconds.
LOADS_A_STEP, SLACK = 3, 60


def examples_of(version: Version) -> Iterator[Input]:
    for example in version.model.examples.defer("outputs").iterator(10):
        yield Input.of(f"the example {quote(example.name)}", request_of(example))


class Forms:
    """Owns the rewritten models of one version, in `folder`. One thread uses it.

    This host must have the version's files.
    """

    def __init__(self, version: Version, folder: Path, children: Children, ranges: Ranges) -> None:
        self._folder, self._children = folder, children
        self._paths = {ORIGINAL: store.local_path(version.digest, version.entry)}
        self._failures: dict[str, str] = {}
        self.is_large = version.size > NEEDS_EXTERNAL_DATA
        self.ranges = ranges  # from calibration, and empty before it

    def path(self, name: str) -> Path:
        """Returns a form's model. A rewritten one has a folder to itself and its weights."""
        if name not in self._paths and name not in self._failures:
            try:
                self._paths[name] = self._make(name)
            except LoadFailed as error:
                self._failures[name] = error.message
        if name in self._failures:
            raise LoadFailed(self._failures[name])
        return self._paths[name]

    def _make(self, name: str) -> Path:
        form, target = FORMS[name], self._folder / "forms" / name / MODEL_FILE
        step = MakeForm(form.function, self.path(form.source), target, self.is_large, self.ranges)
        shutil.rmtree(target.parent, ignore_errors=True)
        target.parent.mkdir(parents=True)
        self._children.run(step, f"Making the {name} model", _step_seconds())
        return target


class Search:
    """Owns `folder`, and does one trial at a time. One thread uses it."""

    def __init__(
        self,
        version: Version,
        inputs: Sequence[Input],
        folder: Path,
        children: Children,
        callers: int,
        seconds: float,
        ranges: Ranges | None = None,
    ) -> None:
        """`inputs` have been checked. `ranges` are from an earlier search on the same ones."""
        self._version, self._children = version, children
        self._callers, self._seconds = callers, seconds
        self._spec = Candidate.of(version).spec
        self._original = _original(version, self._spec, folder / "load-checks")
        self._answers = folder / "answers"
        self._answers.mkdir()
        self._calibration_failure = ""
        self.forms = Forms(version, folder, children, ranges or {})
        calibrates = any(FORMS[name].is_calibrated for name in forms_for(version.operators))
        self.inputs = split_inputs(inputs, calibrates)

    def plan(self) -> list[Trial]:
        exchange = self.inputs.measured[0].decode(target_of(self._version))
        tensors = exchange.tensors.values() if isinstance(exchange, TensorExchange) else ()
        rows = max(((*getattr(value, "shape", ()), 1)[0] for value in tensors), default=1)
        placed, _ = load_checker().recall_placed(self._spec)
        cpus = limits().cpus if placed.gpu is None else None
        return plan_trials(self._version.operators, rows, cpus)

    def attempt(self, trial: Trial) -> Trial:
        """Returns it as it has ended. A fault of the host's, or of the version's own, is raised."""
        try:
            return self._measure(trial)
        except LoadFailed as error:
            if not trial.is_change:
                raise
            return replace(trial, skipped=error.message)

    def _measure(self, trial: Trial) -> Trial:
        if trial.form != ORIGINAL and FORMS[trial.form].is_calibrated:
            self._calibrate()
        path, now = self.forms.path(trial.form), self._original.spec
        digest = now.digest if trial.form == ORIGINAL else hashlib.sha256(bytes(path)).hexdigest()
        spec = replace(now, digest=digest, path=path, options=now.options.overridden(trial.changes))
        step = Measure(
            self._original,
            spec if trial.is_change else None,
            trial.changes.get("max_batch_size", 0) > 1,
            self.inputs.measured,
            self._answers,
            self._callers,
            self._seconds,
        )
        seconds = _step_seconds() + SLACK * self._seconds
        return replace(trial, figures=self._children.run(step, f"Measuring {trial}", seconds))

    def _calibrate(self) -> None:
        if not self.inputs.calibration:
            raise LoadFailed("it needs two different inputs, one to calibrate on and one to check")
        if not self.forms.ranges and not self._calibration_failure:
            step = Calibrate(self._original, self.inputs.calibration, self.forms.is_large)
            try:
                self.forms.ranges = self._children.run(step, "Calibrating", _step_seconds())
            except LoadFailed as error:
                self._calibration_failure = error.message
        if self._calibration_failure:
            raise LoadFailed(self._calibration_failure)


def _original(version: Version, spec: ModelSpec, checks: Path) -> Original:
    # A trial must not overwrite what the served version has written.
    silent = spec.options.with_session_options(enable_profiling=False, optimized_model_filepath="")
    return Original(
        replace(spec, options=silent),
        store.local_path(version.digest),
        target_of(version).signature.to_json(),
        version.adapters,
        OutputLabels(store.local_path(version.digest), version.triton_config),
        limits(),
        settings.IMAGE_PIXEL_LIMIT,
        # Unlike the host's own, this one evicts no served model to make room on a GPU.
        LoadChecker(checks, load_checker().seconds, load_checker().memory),
    )


def _step_seconds() -> float:
    return LOADS_A_STEP * load_checker().seconds
