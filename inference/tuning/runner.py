"""Runs optimisations in the background, one at a time on each host.

All that a job has achieved is in the database. So after a restart, a kill or a long pause, any host
goes on from the trial that was under way.
"""

import json
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection, transaction
from django.db.models import QuerySet

from inference.catalogue.loading import limits
from inference.engine.onnx import runtime
from inference.errors import Conflict, ServerError, Unavailable
from inference.lifecycle import host_leader
from inference.lifecycle.spool import spool_folder
from inference.tuning.children import Children
from inference.tuning.inputs import Input
from inference.tuning.jobs import finish, trials_of, unfinished_jobs, why_outdated
from inference.tuning.search import Search
from inference.tuning.traffic import Traffic
from models_app.locks import try_everywhere
from models_app.models import JobState, Optimisation, random_id

logger = logging.getLogger(__name__)

POLL_SECONDS = 1
TAKEOVER_SECONDS = 2  # between looks at the jobs that other hosts have
RETRY_SECONDS = 10
# After this, a paused job gives its memory back, and a quieter host may take it over.
LONGEST_PAUSE = 60


class LetGo(Exception):
    """This host is not to go on with the job."""


class JobRunner:
    """Owns the thread that runs a host's jobs. Only the host's leader calls it."""

    def __init__(self) -> None:
        self._thread = threading.Thread()

    def poll(self) -> None:
        if not self._thread.is_alive() and unfinished_jobs().exists():
            self._thread = threading.Thread(target=_run_next, name="optimiser", daemon=True)
            self._thread.start()


def install() -> None:
    """Has each host's leader look for jobs."""
    host_leader.OTHER_CHORES[JobRunner().poll] = POLL_SECONDS


def _run_next() -> None:
    seconds = TAKEOVER_SECONDS

    @contextmanager
    def putting_off() -> Iterator[None]:
        nonlocal seconds
        try:
            yield
        except (DatabaseError, OSError, Unavailable) as error:
            logger.warning("An optimisation is held up, and will go on later: %s", error)
            seconds = RETRY_SECONDS

    with closing(connection), putting_off():
        if Traffic(settings.RUN_FOLDER, limits().cpus).is_busy():
            return
        for number in list(unfinished_jobs().order_by("pk").values_list("pk", flat=True)):
            # What holds one job up, such as the room that its model needs, may spare the next.
            with putting_off(), try_everywhere(f"optimisation-{number}") as is_ours:
                if is_ours:
                    Tenure(number).run()
                    return
    time.sleep(seconds)


class Tenure:
    """One host's spell of work on one job. Only the runner's thread uses it.

    The job's lock is lost if the database restarts, and another host may then take the job. So
    every write also names the holder, and has no effect once that has changed.
    """

    def __init__(self, number: int) -> None:
        self._number, self._holder = number, random_id()
        self._shown: tuple[str, bool] | None = None
        self._last_active = time.monotonic()

    def _ours(self) -> QuerySet[Optimisation]:
        # While its worker ends, steps fail through no fault of the model's. That is not recorded.
        jobs = unfinished_jobs() if threading.main_thread().is_alive() else unfinished_jobs().none()
        return jobs.filter(pk=self._number, holder=self._holder)

    def run(self) -> None:
        unfinished_jobs().filter(pk=self._number).update(holder=self._holder)
        job = self._ours().select_related("version__model").first()
        if job is None:
            return
        state, reason = JobState.DONE, ""
        try:
            with spool_folder() as folder:
                self._try_all(job, folder)
        except LetGo:
            return
        except DatabaseError:
            raise
        except (OSError, Unavailable) as error:
            why = error.without_values if isinstance(error, Unavailable) else error.strerror
            self._ours().update(state=JobState.WAITING, step=f"Held up: {why}")
            raise
        except ServerError as error:
            state, reason = JobState.FAILED, error.without_values
        except Exception:  # It would otherwise be tried for ever, and keep the others waiting.
            if self._ours().exists():
                logger.exception("The %s has failed", job)
            state, reason = JobState.FAILED, "ortsite has failed; its log says why"
        with transaction.atomic():
            finish(self._ours(), state, reason)

    def _try_all(self, job: Optimisation, folder: Path) -> None:
        if reason := why_outdated(job):
            raise Conflict(reason)
        rows = job.inputs.values_list("name", "kind", "body").iterator(10)
        inputs = [Input(name, kind, bytes(body)) for name, kind, body in rows]
        self._save(state=JobState.RUNNING, step="Starting")  # A cancel deletes the inputs.
        children, ranges = Children(folder, self._watch), json.loads(job.ranges)
        search = Search(job.version, inputs, folder, children, job.concurrency, job.seconds, ranges)
        trials = trials_of(job) or search.plan()
        self._save(
            trials=[each.to_json() for each in trials],
            runtime=runtime.VERSION,
            calibration_inputs=len(search.inputs.calibration),
            measured_inputs=len(search.inputs.measured),
        )
        for number, trial in enumerate(trials):
            if not trial.is_over:
                trials[number] = search.attempt(trial)
                done = [each.to_json() for each in trials]
                self._save(trials=done, ranges=json.dumps(search.forms.ranges))

    def _watch(self, doing: str, is_paused: bool) -> None:
        if (doing, is_paused) != self._shown:
            self._shown = doing, is_paused
            self._save(step=doing, state=JobState.PAUSED if is_paused else JobState.RUNNING)
        if not is_paused:
            self._last_active = time.monotonic()
        if time.monotonic() - self._last_active > LONGEST_PAUSE or not self._ours().exists():
            raise LetGo

    def _save(self, **fields: object) -> None:
        if not self._ours().update(**fields):
            raise LetGo
