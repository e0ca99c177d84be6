"""Runs load checks, and owns the folder that keeps their results for this host's workers."""

import hashlib
import json
import os
import platform
import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from functools import cache, partial
from pathlib import Path

from filelock import FileLock
from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

from inference.engine.devices import belongs_on_cpu, retry_if_full
from inference.engine.onnx import runtime
from inference.engine.report import LoadReport
from inference.engine.spec import ModelSpec
from inference.system.child import call_in_child
from inference.system.folders import clear_abandoned, held_folder, stamps

REPORT_FILE = "report.json"
SCRATCH_PREFIX = "check-"


@cache
def _host_kind() -> str:
    """An optimised copy is valid only for the runtime and the kind of CPU that made it."""
    report_format = [field.name for field in fields(LoadReport)]
    identity = repr((runtime.VERSION, platform.machine(), __cpu_features__, report_format))
    return hashlib.sha256(identity.encode()).hexdigest()[:12]


def _free_nothing(gpu: int) -> bool:
    return False


@dataclass(frozen=True)
class LoadChecker:
    """Any thread or process may use it. `seconds` and `memory` limit each check."""

    root: Path
    seconds: float
    memory: int
    # This has a GPU's idle models evicted, and says whether that may have freed anything.
    free_gpu: Callable[[int], bool] = _free_nothing

    def folder(self, spec: ModelSpec) -> Path:
        return self.root / f"{spec.digest}-{spec.check_key}-{_host_kind()}"

    def run(self, spec: ModelSpec) -> LoadReport:
        """Loads the model in a fresh child process, and keeps the result. Raises LoadFailed."""
        with held_folder(self.root, SCRATCH_PREFIX) as result:
            arguments = {**asdict(spec), "path": str(spec.path), "scratch": str(result)}
            del arguments["own_process"]
            function = "inference.engine.load_check.in_child:check"
            check = partial(call_in_child, function, arguments, self.seconds, self.memory)
            report = LoadReport(**self.with_room(spec, check))
            if not report.shared_memory and not report.gpu_form["is_guarded"]:
                shutil.rmtree(result)
                result.mkdir()
            kept = {"report": asdict(report), "stamps": stamps(result)}
            (result / REPORT_FILE).write_text(json.dumps(kept))
            for path in result.iterdir():
                with path.open("rb") as file:
                    os.fsync(file)  # After a power cut, half-written weights would still load.
            # An earlier result stays as it is: workers have its weights mapped.
            with suppress(OSError):
                result.rename(self.folder(spec))
            with suppress(OSError):
                os.utime(self.folder(spec))
        return report

    def with_room[Result](self, spec: ModelSpec, attempt: Callable[[], Result]) -> Result:
        """Returns what a child process makes of a model. On a full GPU, idle ones make room."""
        return retry_if_full(attempt, lambda: spec.gpu is not None and self.free_gpu(spec.gpu))

    def place(
        self, spec: ModelSpec, report_of: Callable[[ModelSpec], LoadReport]
    ) -> tuple[ModelSpec, LoadReport]:
        """Returns the spec to load, which `auto` moves to the CPU if a GPU would hardly be used."""
        report = report_of(spec)
        if belongs_on_cpu(spec.options, report):
            return spec.on_cpu(), report_of(spec.on_cpu())
        return spec, report

    def recall_placed(self, spec: ModelSpec) -> tuple[ModelSpec, LoadReport | None]:
        """Is like `place`, as far as the results that are kept can tell."""
        report = self.recall(spec)
        if report and belongs_on_cpu(spec.options, report):
            return spec.on_cpu(), self.recall(spec.on_cpu())
        return spec, report

    def recall(self, spec: ModelSpec, renew: bool = False) -> LoadReport | None:
        """`renew` keeps the result from being swept before the change that wants it commits."""
        if not self.folder(spec).exists():
            return None
        try:
            if renew:
                os.utime(self.folder(spec))
            kept = json.loads((self.folder(spec) / REPORT_FILE).read_text())
            if stamps(self.folder(spec), but=REPORT_FILE) == kept["stamps"]:
                return LoadReport(**kept["report"])
        except FileNotFoundError, ValueError:
            pass
        shutil.rmtree(self.folder(spec), ignore_errors=True)  # If it is there, it is damaged.
        return None

    def report(self, spec: ModelSpec) -> LoadReport:
        """Returns the kept result.

        There is none after an upgrade, or for a change made on another host.
        """
        if report := self.recall(spec):
            return report
        with FileLock(self.root / f"{spec.check_key[:2]}.lock"):
            return self.recall(spec) or self.run(spec)

    def forget(self, digest: str) -> None:
        for folder in self.root.glob(f"{digest}-*"):
            shutil.rmtree(folder, ignore_errors=True)

    def sweep(self, wanted: Iterable[ModelSpec], spare_recent: bool) -> None:
        """Deletes other results. A recent one may belong to a change under way, and so stays."""
        clear_abandoned(self.root, SCRATCH_PREFIX)
        specs = list(wanted)
        keep = {self.folder(spec) for spec in specs}
        # Other workers use these on other GPUs, and `auto` may have moved them to the CPU.
        on_gpus = {spec.digest for spec in specs if spec.gpu is not None}
        for folder in self.root.glob(f"{'?' * 64}-*"):
            with suppress(FileNotFoundError):
                is_recent = time.time() - folder.stat().st_mtime < self.seconds + 60
                is_wanted = folder in keep or folder.name[:64] in on_gpus
                if not is_wanted and not (spare_recent and is_recent):
                    shutil.rmtree(folder, ignore_errors=True)
