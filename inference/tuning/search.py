"""Lists what is worth trying for a version, and tries it."""

import hashlib
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from inference.catalogue.loading import limits, load_checker, make_spec, options_in_effect
from inference.engine.spec import ModelSpec
from inference.errors import LoadFailed, ServerError
from inference.operations.ingest.staging import MODEL_FILE
from inference.schema.comparison import Difference, compare
from inference.schema.options import OwnOptions, StoredOptions
from inference.schema.signature import Signature, Tensors
from inference.system.child import call_in_child
from inference.tuning.measuring import Meter, Speed
from models_app import store
from models_app.models import Version

ORIGINAL = "original"
BATCH_REQUESTS = (4, 16)
NEEDS_EXTERNAL_DATA = 1.5 * 2**30
# Form -> the function that makes it, the forms that it may start from, and what it needs.
REWRITES = {
    "fused": ("fuse", (ORIGINAL,), {"Softmax"}),
    "int8": ("quantise_weights", ("fused", ORIGINAL), {"MatMul", "LSTM"}),
    "int8, calibrated": ("quantise_calibrated", (ORIGINAL,), {"Conv"}),
}


@dataclass(frozen=True)
class Candidate:
    form: str
    settings: str
    changes: StoredOptions  # to the version's preset


@dataclass(frozen=True)
class Result:
    candidate: Candidate
    path: Path
    speed: Speed
    error: Difference


class Search:
    def __init__(
        self,
        version: Version,
        preset: StoredOptions,
        requests: Sequence[Tensors],
        folder: Path,
        callers: int,
        seconds: float,
    ) -> None:
        self._version, self._preset = version, preset
        self._requests, self._folder = requests, folder
        self._own: OwnOptions = version.session.option if version.serving else {}
        self._checker = replace(load_checker(), root=folder / "load-checks")
        self._paths = {ORIGINAL: store.local_path(version.digest, version.entry)}
        spec = make_spec(
            version.digest, self._paths[ORIGINAL], options_in_effect(preset, self._own)
        )
        # Every candidate is measured on the device that the version is served on.
        if spec.gpu is not None:
            spec, _ = self._checker.place(spec, self._checker.run)
        self._gpu = spec.gpu
        self._meter = Meter(folder, self._checker, requests, callers, seconds, spec.gpu)
        self._failures: dict[str, str] = {}
        self._expected: list[Any] | None = None

    def candidates(self) -> list[Candidate]:
        """The version as it is comes first."""
        operators = self._version.operators.keys()
        forms = [ORIGINAL, *(form for form, (_, _, needs) in REWRITES.items() if needs & operators)]
        return [
            Candidate(form, *settings)
            for form in forms
            for settings in self._settings(
                threads=form == ORIGINAL and self._gpu is None, batches=form != "int8"
            )
        ]

    def _settings(self, threads: bool, batches: bool) -> Iterator[tuple[str, StoredOptions]]:
        yield "as now", {}
        cpus = limits().cpus
        counts = sorted({cpus, *(2**power for power in range(cpus.bit_length()))})
        for count in counts if threads and cpus > 1 else ():
            title = "1 thread a run" if count == 1 else f"{count} threads a run"
            yield title, {"session_options": {"intra_op_num_threads": count}}
        rows = max((*getattr(value, "shape", ()), 1)[0] for value in self._requests[0].values())
        for requests in BATCH_REQUESTS if batches else ():
            size = min(max(rows, 1) * requests, 65536)
            yield f"batches of {size} rows", {"max_batch_size": size}

    def attempt(self, candidate: Candidate) -> Result:
        """Raises ServerError, with the reason, for one that does not work."""
        path = self._path(candidate.form)
        options = options_in_effect(self._preset, self._own).overridden(candidate.changes)
        spec = ModelSpec(hashlib.sha256(bytes(path)).hexdigest(), path, options, self._gpu)
        report = self._checker.run(spec)
        if "max_batch_size" in candidate.changes and report.unmerged_because:
            raise LoadFailed(f"requests cannot be merged: {report.unmerged_because}")
        speed, answers = self._meter.measure(
            spec, Signature.from_json(self._version.signature).output_names
        )
        self._expected = self._expected or answers
        return Result(candidate, path, speed, compare(self._expected, answers))

    def _path(self, form: str) -> Path:
        if form not in self._paths and form not in self._failures:
            function, starts, _ = REWRITES[form]
            source = next(self._paths[start] for start in starts if start in self._paths)
            target, inputs = self._folder / function / MODEL_FILE, self._folder / "inputs"
            target.parent.mkdir()
            inputs.write_bytes(pickle.dumps(self._requests))
            arguments = {
                "source": str(source),
                "target": str(target),
                "inputs": str(inputs),
                "external": self._version.size > NEEDS_EXTERNAL_DATA,
            }
            try:
                call_in_child(
                    f"inference.tuning.rewrites:{function}", arguments, self._checker.seconds
                )
                self._paths[form] = target
            except ServerError as error:
                self._failures[form] = str(error)
        if form in self._failures:
            raise LoadFailed(self._failures[form])
        return self._paths[form]
