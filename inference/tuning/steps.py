"""The pieces of a search, each of which is done by a child process of its own."""

import os
import pickle
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

from inference.catalogue.output_labels import OutputLabels
from inference.codecs.exchange import Target, TaskSettings
from inference.engine.engine import Engine
from inference.engine.limits import Limits
from inference.engine.load_check.checker import LoadChecker
from inference.engine.onnx.gpu_backend import local_loader
from inference.engine.run_slots import RunSlots
from inference.engine.spec import ModelSpec
from inference.errors import LoadFailed, ServerError, blaming
from inference.schema.comparison import Difference
from inference.schema.packed_strings import unpacked
from inference.schema.signature import Signature, StoredSignature, Tensors
from inference.system.run_folder import RunFolder
from inference.system.shared_files import map_integers
from inference.system.worker_table import WorkerTable
from inference.tasks.comparing import compare_results
from inference.tuning.accuracy import summarise
from inference.tuning.inputs import Input
from inference.tuning.measuring import Meter, Subject
from inference.tuning.traffic import Traffic, Yielding
from inference.tuning.trials import Figures, Ranges
from inference.wording import shorten

# In a step's folder.
STEP, RESULT, CONTROL = "step", "result", "control"
PID, IS_PAUSED = CELLS = range(2)  # the integers in CONTROL, which the child writes
LONGEST_REASON = 400


@dataclass(frozen=True)
class Original:
    """The version as it is served now."""

    spec: ModelSpec
    root: Path  # the folder of its files
    signature: StoredSignature
    task_settings: TaskSettings
    labels: OutputLabels
    limits: Limits
    pixel_limit: int
    checker: LoadChecker  # with a folder of the search's own


class Step[Result](ABC):
    """It is pickled, and so is its result."""

    @abstractmethod
    def run(self, scratch: Path, yielding: Yielding) -> Result: ...


@dataclass(frozen=True)
class MakeForm(Step[None]):
    function: str
    source: Path
    target: Path
    external: bool
    ranges: Ranges

    def run(self, scratch: Path, yielding: Yielding) -> None:
        rewrites = import_module("inference.tuning.rewrites")  # The other steps are spared this.
        job = rewrites.Rewrite(self.source, self.target, scratch, self.external, self.ranges)
        getattr(rewrites, self.function)(job)


@dataclass(frozen=True)
class Calibrate(Step[Ranges]):
    original: Original
    inputs: Sequence[Input]
    external: bool

    def run(self, scratch: Path, yielding: Yielding) -> Ranges:
        from inference.tuning import rewrites

        job = rewrites.Rewrite(self.original.spec.path, scratch, scratch, self.external)
        return rewrites.find_ranges(job, self._feeds(Bench(self.original, scratch).now))

    def _feeds(self, now: Subject) -> Iterator[Tensors]:
        """Yields the tensors that the inputs become, which for a task only its exchange knows."""
        for each in self.inputs:
            recorder = Recorder(now)
            with blaming(each.name):
                each.decode(now.target).run(recorder)
            yield from recorder.feeds


@dataclass(frozen=True)
class Measure(Step[Figures]):
    original: Original
    spec: ModelSpec | None  # None for the original itself
    needs_merging: bool
    inputs: Sequence[Input]
    answers: Path  # The original's answers are kept here, for the trials after the first.
    callers: int
    seconds: float

    def run(self, scratch: Path, yielding: Yielding) -> Figures:
        bench = Bench(self.original, scratch)
        spec = self.spec and replace(self.spec, gpu=bench.now.spec.gpu)
        try:
            subject = bench.subject(spec, self.needs_merging) if spec else bench.now
            meter = Meter(bench.slots, self.inputs, self.callers, yielding)
            # These are made with all the callers at once, and so they show what merging does.
            differences = meter.for_each(
                lambda number: self._difference(meter, subject, bench.now, number), len(self.inputs)
            )
            accuracy = summarise(differences, subject.target)
            speed = meter.speed(subject, bench.now, self.seconds)
        finally:
            if spec and spec.check_key != bench.now.spec.check_key:
                shutil.rmtree(self.original.checker.folder(spec), ignore_errors=True)
        return Figures(speed.rate, speed.speedup, speed.alone * 1000, *accuracy)

    def _difference(self, meter: Meter, subject: Subject, now: Subject, number: int) -> Difference:
        kept = self.answers / str(number)
        if not kept.exists():
            draft = kept.with_suffix(".partial")
            draft.write_bytes(pickle.dumps(meter.result(now, number)))
            draft.rename(kept)
        return compare_results(pickle.loads(kept.read_bytes()), meter.result(subject, number))


class Bench:
    """Owns an engine, on the device that the version is served on. It suits any thread."""

    def __init__(self, original: Original, scratch: Path) -> None:
        self._original = original
        spec, _ = original.checker.place(original.spec, original.checker.report)
        alone = replace(original.limits, processes=1, run_memory=None, held_gpu=spec.gpu)
        self.slots = RunSlots(alone, WorkerTable(RunFolder(scratch), 1))
        self._engine = Engine(self.slots, original.checker, local_loader(self.slots))
        self.now = self.subject(spec)

    def subject(self, spec: ModelSpec, needs_merging: bool = False) -> Subject:
        original = self._original
        report = original.checker.report(spec)
        if needs_merging and report.unmerged_because:
            raise LoadFailed(f"requests cannot be merged: {report.unmerged_because}")
        target = Target(
            "",
            "",
            Signature.from_json(original.signature),
            original.task_settings,
            is_proved=not report.unproved_because,
            labels=original.labels,
            pixel_limit=original.pixel_limit,
        )
        return Subject(self._engine, spec, target, original.root, original.checker.seconds)


class Recorder:
    """Is the `Runs` of one input, and keeps the tensors of each run."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self.deadline, self.on_gpu = subject.deadline, subject.on_gpu
        self.feeds: list[Tensors] = []

    def run(self, tensors: Tensors, names: Sequence[str]) -> list[Any]:
        self.feeds.append({name: unpacked(value) for name, value in tensors.items()})
        return self._subject.run(tensors, names)

    def companion[Companion](self, name: str, load: Callable[[Path], Companion]) -> Companion:
        return self._subject.companion(name, load)


def perform(folder: str, data_folder: str | None, cpus: int) -> Iterator[dict[str, str]]:
    """Does the step in `folder`, and yields to the traffic of `data_folder`'s server, if given."""
    scratch = Path(folder)
    tempfile.tempdir = folder  # What the tools leave behind in a kill is then cleared with it.
    control = map_integers(scratch / CONTROL, len(CELLS))
    control[PID] = os.getpid()
    traffic = Traffic(RunFolder(Path(data_folder)), cpus) if data_folder else None
    yielding = Yielding(traffic, control[IS_PAUSED:])
    try:
        step: Step[object] = pickle.loads((scratch / STEP).read_bytes())
        (scratch / RESULT).write_bytes(pickle.dumps(step.run(scratch, yielding)))
    except ServerError as error:
        yield {"failure": shorten(error.without_values, LONGEST_REASON)}
    except Exception as error:  # The tools raise whatever their code happens to.
        yield {"failure": shorten(f"{type(error).__name__}: {error}", LONGEST_REASON)}
    else:
        yield {}
