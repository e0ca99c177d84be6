"""Has a step done in a child process, which can be watched and stopped meanwhile."""

import math
import os
import pickle
import signal
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.conf import settings

from inference.catalogue.loading import limits, load_checker
from inference.errors import LoadFailed
from inference.system.child import call_in_child
from inference.system.shared_files import map_integers
from inference.tuning.steps import CELLS, CONTROL, IS_PAUSED, PID, RESULT, STEP, Step

WATCH_SECONDS = 0.5
RETRY_SECONDS = 1

# It is given what is being done, and whether that is paused. Whatever it raises stops the step.
type Watcher = Callable[[str, bool], None]


class Died(LoadFailed):
    """The child has ended with no answer."""


class Children:
    """Runs one step at a time, in `folder`. With a `watcher`, the steps yield to traffic."""

    def __init__(self, folder: Path, watcher: Watcher | None = None) -> None:
        self._folder, self._watcher = folder, watcher

    def run[Result](self, step: Step[Result], doing: str, seconds: float) -> Result:
        """Raises LoadFailed if it fails, or takes longer than `seconds` besides its pauses."""
        try:
            return self._run_once(step, doing, seconds)
        except Died:
            # A server that is being stopped may lose its children first, which is no model's fault.
            time.sleep(RETRY_SECONDS)
            return self._run_once(step, doing, seconds)

    def _run_once[Result](self, step: Step[Result], doing: str, seconds: float) -> Result:
        with tempfile.TemporaryDirectory(dir=self._folder, ignore_cleanup_errors=True) as name:
            Path(name, STEP).write_bytes(pickle.dumps(step))
            control = map_integers(Path(name, CONTROL), len(CELLS))
            answer: Future[dict[str, Any]] = Future()
            # An executor's thread would keep a worker from ending until the step had.
            threading.Thread(target=self._call, args=(name, answer), daemon=True).start()
            try:
                self._watch(answer, control, doing, seconds)
            finally:
                _stop(answer, control)
            if failure := answer.result().get("failure"):
                raise LoadFailed(failure.replace("\0", ""))
            result: Result = pickle.loads(Path(name, RESULT).read_bytes())
            return result

    def _call(self, folder: str, answer: Future[dict[str, Any]]) -> None:
        arguments = {
            "folder": folder,
            "data_folder": str(settings.DATA_DIR) if self._watcher else None,
            "cpus": limits().cpus,
        }
        function = "inference.tuning.steps:perform"
        try:
            answer.set_result(call_in_child(function, arguments, math.inf, load_checker().memory))
        except LoadFailed as error:
            answer.set_exception(Died(error.message.replace("\0", "")))
        except Exception as error:
            answer.set_exception(error)

    def _watch(self, answer: Future[Any], control: memoryview, doing: str, seconds: float) -> None:
        spent = 0.0
        while not answer.done():
            if self._watcher:
                self._watcher(doing, bool(control[IS_PAUSED]))
            if spent > seconds:
                raise LoadFailed(f"it took more than {seconds:g} seconds (--load-timeout)")
            wait([answer], WATCH_SECONDS)
            spent += 0 if control[IS_PAUSED] else WATCH_SECONDS


def _stop(answer: Future[Any], control: memoryview) -> None:
    while not answer.done() and not control[PID]:
        wait([answer], 0.05)
    if not answer.done():
        with suppress(ProcessLookupError):
            os.kill(control[PID], signal.SIGKILL)
        wait([answer])
