"""The backend of a model that runs in another process."""

import logging
import threading
import time
from collections.abc import Callable, Collection, Container, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakSet

from inference.engine.backend import Backend, Loader, RunResult
from inference.engine.load_check.checker import LoadChecker
from inference.engine.process.link import Connection, Link
from inference.engine.process.messages import KEEP, LOAD, RUN, Setup
from inference.engine.report import LoadReport
from inference.engine.run_slots import STUCK_SECONDS, RunSlots
from inference.engine.spec import ModelSpec
from inference.engine.ticket import Ticket
from inference.errors import DeviceLost, ServerError, TimedOut, Unavailable
from inference.schema.signature import Tensors
from inference.system.crash_log import Culprit
from inference.system.run_folder import RunFolder

logger = logging.getLogger(__name__)

KEEP_SECONDS = 0.25
# A process ends itself when a run is stuck. A worker gives up this much later, in case it cannot.
LAST_RESORT_SECONDS = STUCK_SECONDS + 3
ENDED = "the model's process ended during the request; its page in the admin says why"

# This is told of the culprits of a crash, and of the process if that was one model's own.
Blame = Callable[[Collection[Culprit], str], None]


class ProcessLoader:
    """Owns a worker's links to model processes, and passes other models to the local loader.

    It is safe from any thread.
    """

    def __init__(
        self, local: Loader, slots: RunSlots, folder: RunFolder, checker: LoadChecker, blame: Blame
    ) -> None:
        self.favoured: Container[str] = ()  # the keys that a GPU's process should evict last
        self._local, self._slots = local, slots
        self._folder, self._checker, self._blame = folder, checker, blame
        self._lock = threading.Lock()
        self._links: dict[str, tuple[Link, WeakSet[ProcessBackend]]] = {}

    def load(self, spec: ModelSpec, report: LoadReport, check_folder: Path) -> Backend:
        if not spec.process:
            return self._local.load(spec, report, check_folder)
        with self._lock:
            if spec.process not in self._links:
                self._links[spec.process] = self._new_link(spec, report), WeakSet()
                name = [spec.process]
                threading.Thread(target=self._keep, args=name, name="keeper", daemon=True).start()
            link, backends = self._links[spec.process]
            backends.add(backend := ProcessBackend(spec, link, self._slots))
        backend.load()
        return backend

    def trim_memory(self) -> None:
        self._local.trim_memory()
        for link, _ in list(self._links.values()):
            link.close_idle()

    def _new_link(self, spec: ModelSpec, report: LoadReport) -> Link:
        limits = replace(
            self._slots.limits, runs_at_once=None, is_model_process=True, held_gpu=spec.gpu
        )
        # The process gets one worker's share, but all the workers have paid for an isolated model.
        needed = report.memory_per_worker(1) * limits.processes
        limits = replace(limits, memory_budget=max(limits.memory_budget, needed))
        files, own = self._folder.model_process(spec.process), spec.own_process
        setup = Setup(self._folder, files, limits, self._checker)
        return Link(setup, lambda culprits: self._blame(culprits, own), is_own=bool(own))

    def _keep(self, process: str) -> None:
        """Tells a process which models this worker wants of it, for as long as there are any."""
        link, backends = self._links[process]
        while self._is_wanted(process):
            try:
                if not self._report_while_wanted(link, backends):
                    self._see_to_end(link, backends)
            except Exception:
                logger.exception("The keeper of a model process has failed, and will try again")
                time.sleep(KEEP_SECONDS)
        link.close_idle()

    def _report_while_wanted(self, link: Link, backends: WeakSet[ProcessBackend]) -> bool:
        """Returns False if the process has ended first."""
        with suppress(OSError, ServerError), closing(link.connect()) as connection:
            try:
                while self._report_to(connection, backends):
                    time.sleep(KEEP_SECONDS)
                return True
            except TimeoutError:
                link.kill(connection)
        return False

    def _see_to_end(self, link: Link, backends: WeakSet[ProcessBackend]) -> None:
        self._lose(backends)
        link.close_idle()
        link.examine_end()
        # The next load starts it again, and so a model that is set aside starts nothing.
        while self._is_only_lost(backends):
            time.sleep(KEEP_SECONDS)

    def _is_wanted(self, process: str) -> bool:
        with self._lock:
            if not self._links[process][1]:
                del self._links[process]
                return False
            return True

    def _report_to(self, connection: Connection, backends: WeakSet[ProcessBackend]) -> bool:
        with self._lock:
            wanted = list(backends)
        keys = {each.spec.key for each in wanted}
        loaded = [each for each in wanted if each.has_loaded]
        favoured = [key for key in keys if key in self.favoured]
        # The runtime may hold the GIL throughout a load, so a sound process can be silent as long.
        patience = self._checker.seconds + LAST_RESORT_SECONDS
        missing = connection.call(KEEP, keys, favoured, seconds=patience)
        for backend in loaded:
            backend.is_lost = backend.spec.key in missing
        return bool(wanted)

    def _lose(self, backends: WeakSet[ProcessBackend]) -> None:
        with self._lock:
            for backend in backends:
                backend.is_lost = True

    def _is_only_lost(self, backends: WeakSet[ProcessBackend]) -> bool:
        with self._lock:
            return bool(backends) and all(each.is_lost for each in backends)


class ProcessBackend:
    """Has one model run by its process, which loads it again if need be. Any thread may call it."""

    may_run_inline = False

    def __init__(self, spec: ModelSpec, link: Link, slots: RunSlots) -> None:
        self.spec = spec
        self.has_loaded = self.is_lost = False
        self._link, self._slots = link, slots

    def load(self) -> None:
        self._call(lambda connection: (LOAD, self.spec), lambda connection: None)
        self.has_loaded, self.is_lost = True, False

    def run(self, tensors: Tensors, names: Sequence[str], ticket: Ticket) -> RunResult:
        self._slots.take_permit(ticket.deadline)
        try:
            return self._run(tensors, names, ticket, lightly=False)
        finally:
            self._slots.return_permit()

    def run_lightly(self, tensors: Tensors, names: Sequence[str], ticket: Ticket) -> RunResult:
        """It takes no permit of --workers, which a shadow that hangs would keep from production."""
        return self._run(tensors, names, ticket, lightly=True)

    def run_inline(self, tensors: Tensors, names: Sequence[str]) -> list[Any]:
        raise TypeError("a run in another process may take any time, and so is never inline")

    def _run(
        self, tensors: Tensors, names: Sequence[str], ticket: Ticket, lightly: bool
    ) -> RunResult:
        def message(connection: Connection) -> object:
            key = self.spec.key
            model = key if key in connection.known else self.spec
            connection.known.add(key)
            terms = ticket.deadline, ticket.caller, ticket.priority
            return RUN, model, tensors, names, terms, lightly

        try:
            result: RunResult = self._call(message, partial(self._look_after, ticket))
        except Unavailable:
            if time.monotonic() < ticket.deadline:
                raise
            raise TimedOut("the run could not be stopped at the request's deadline") from None
        self.is_lost = False
        return result

    def _look_after(self, ticket: Ticket, connection: Connection) -> None:
        """The wait goes on if the caller has left, or callers could pile up runs by leaving."""
        if not connection.has_hung_up and ticket.is_gone():
            connection.hang_up()
        longest = self._slots.limits.request_timeout + LAST_RESORT_SECONDS
        if time.monotonic() > ticket.deadline + longest:
            raise TimeoutError

    def _call(
        self, message: Callable[[Connection], object], waiting: Callable[[Connection], None]
    ) -> Any:
        try:
            connection = self._link.send(message)
        except OSError as error:
            raise Unavailable(f"the model's process cannot be reached: {error}") from None
        try:
            while not connection.has_reply():
                waiting(connection)
            return connection.reply()
        except OSError:
            self._link.examine_end()
            raise Unavailable(ENDED) from None
        except DeviceLost:
            connection.hang_up()
            self._link.examine_end()
            raise
        finally:
            self._link.give_back(connection)
