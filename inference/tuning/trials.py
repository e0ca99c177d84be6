"""What is worth trying for a version, and what came of it."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any, Self

from inference.schema.options import StoredOptions

ORIGINAL = "original"
AS_NOW = "as now"
BATCH_REQUESTS = (4, 16)
LARGEST_BATCH = 65536

type Ranges = dict[str, list[float]]  # by tensor, its lowest and its highest value


@dataclass(frozen=True)
class Form:
    """A way to rewrite a model."""

    function: str  # in `rewrites`
    needs: Collection[str]  # It is tried if the model has any of these operators.
    source: str = ORIGINAL
    is_lossy: bool = True
    is_calibrated: bool = False
    keeps_rows_apart: bool = True  # Otherwise its requests can never be merged.


FORMS = {
    "fused": Form("fuse", ["Softmax"], is_lossy=False),
    "dynamic int8": Form("quantise_dynamic", ["MatMul", "LSTM"], keeps_rows_apart=False),
    "fused dynamic int8": Form("quantise_dynamic", ["Softmax"], "fused", keeps_rows_apart=False),
    "8-bit weights": Form("quantise_weights", ["MatMul"]),
    "static int8": Form("quantise_static", ["Conv", "Gemm", "MatMul"], is_calibrated=True),
}


@dataclass(frozen=True)
class Figures:
    """How a trial compares with the version as it is served now."""

    requests_per_second: float  # with all the callers at once
    speedup: float
    alone_ms: float  # the median, for a single caller
    worst_cosine: float
    mean_cosine: float
    largest_error: float
    top_class_percent: float | None  # None for a model that has no classes


@dataclass(frozen=True)
class Trial:
    """One form with one choice of settings. Once it is over, it has `figures` or is `skipped`."""

    form: str
    settings: str
    changes: StoredOptions  # to the version's options
    figures: Figures | None = None
    skipped: str = ""  # why

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{**stored, "figures": stored["figures"] and Figures(**stored["figures"])})

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        return f"{self.form}, {self.settings}"

    @property
    def is_over(self) -> bool:
        return bool(self.figures or self.skipped)

    @property
    def is_lossy(self) -> bool:
        return self.form != ORIGINAL and FORMS[self.form].is_lossy

    @property
    def is_change(self) -> bool:
        return self.form != ORIGINAL or bool(self.changes)


def forms_for(operators: Collection[str]) -> list[str]:
    return [name for name, form in FORMS.items() if any(each in operators for each in form.needs)]


def plan_trials(operators: Collection[str], rows: int, cpus: int | None) -> list[Trial]:
    """The version as it is comes first. A request has `rows` rows, and a GPU has no `cpus`."""
    batches = [min(max(rows, 1) * requests, LARGEST_BATCH) for requests in BATCH_REQUESTS]
    trials = [
        Trial(ORIGINAL, AS_NOW, {}),
        *_thread_trials(cpus or 1),
        Trial(ORIGINAL, "no batching", {"max_batch_size": 1}),
        *(_batch_trial(ORIGINAL, size) for size in dict.fromkeys(batches)),
    ]
    for name in forms_for(operators):
        trials.append(Trial(name, AS_NOW, {}))
        if FORMS[name].keeps_rows_apart:
            trials.append(_batch_trial(name, batches[-1]))
    return trials


def _thread_trials(cpus: int) -> Iterator[Trial]:
    counts = sorted({cpus, *(2**power for power in range(cpus.bit_length()))})
    for count in counts if cpus > 1 else ():
        title = "1 thread a run" if count == 1 else f"{count} threads a run"
        yield Trial(ORIGINAL, title, {"session_options": {"intra_op_num_threads": count}})


def _batch_trial(form: str, size: int) -> Trial:
    return Trial(form, f"batches of {size} rows", {"max_batch_size": size})
