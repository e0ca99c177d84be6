"""Starts, cancels, saves and deletes optimisations. `runner` does the work between."""

import json
from collections.abc import Iterable, Mapping
from itertools import chain

from django.db.models import QuerySet
from django.utils import timezone

from inference.catalogue.callers import Caller
from inference.engine.onnx import runtime
from inference.errors import BadRequest, Conflict, NotFound
from inference.lifecycle.spool import spool_folder
from inference.operations.changes import RACE, changing, record
from inference.operations.checks.evaluating import target_of
from inference.operations.lookups import get_model
from inference.schema.option_kinds import Flag, Group, Number, Whole
from inference.tuning.children import Children
from inference.tuning.inputs import Input, check_inputs
from inference.tuning.saving import save_trial
from inference.tuning.search import Forms, examples_of
from inference.tuning.trials import Trial
from inference.wording import quote
from models_app.models import JobState, Optimisation, OptimisationInput, Scope, Version

DEFAULT_CALLERS, DEFAULT_SECONDS = 16, 2
MOST_UNFINISHED = 16  # over all models, since each holds its inputs in the database
MOST_KEPT = 10  # of each version
JOB_OPTIONS = Group(
    fields={
        "examples": Flag("Use the model's examples as inputs too. By default true."),
        "concurrency": Whole(f"Callers at once. By default {DEFAULT_CALLERS}.", 1, 256),
        "seconds": Number(f"For timing each trial. By default {DEFAULT_SECONDS}.", 0.05, 60),
    }
)


def start_job(
    actor: Caller, version: Version, inputs: Iterable[Input], options: Mapping[str, object]
) -> Optimisation:
    """`options` may have any of JOB_OPTIONS' fields."""
    actor.require(Scope.UPLOAD, version.model.name)
    if version.pipeline:
        raise BadRequest(f"{version} is a pipeline; optimise the models of its steps")
    chosen = JOB_OPTIONS.clean(dict(options), "options")
    _check_room(version)
    examples = examples_of(version) if chosen.get("examples", True) else ()
    checked = check_inputs(chain(inputs, examples), target_of(version))
    with changing():
        if not Version.objects.filter(pk=version.pk, digest=version.digest).exists():
            raise Conflict(f"{version} {RACE}")
        _check_room(version)
        for old in displaced_jobs(version):
            old.delete()
        job = Optimisation.objects.create(
            version=version,
            digest=version.digest,
            started_by=actor.name,
            concurrency=chosen.get("concurrency", DEFAULT_CALLERS),
            seconds=chosen.get("seconds", DEFAULT_SECONDS),
        )
        rows = (OptimisationInput(job=job, **each._asdict()) for each in checked)
        OptimisationInput.objects.bulk_create(rows, batch_size=50)
        record(actor, "start optimisation", version, None, {"id": job.pk, "inputs": len(checked)})
    return job


def displaced_jobs(version: Version) -> list[Optimisation]:
    """Returns those that the version has no place for once another starts."""
    return list(version.optimisations.defer("ranges", "trials")[MOST_KEPT - 1 :])


def _check_room(version: Version) -> None:
    if job := unfinished_jobs().filter(version=version).first():
        raise Conflict(f"{version} is being optimised already; wait for {job}, or cancel it")
    if unfinished_jobs().count() >= MOST_UNFINISHED:
        raise Conflict(f"{MOST_UNFINISHED} optimisations are unfinished; wait, or cancel one")


def unfinished_jobs() -> QuerySet[Optimisation]:
    return Optimisation.objects.filter(finished_at=None)


def jobs_of(model: str) -> QuerySet[Optimisation]:
    jobs = Optimisation.objects.filter(version__model=get_model(model))
    return jobs.select_related("version__model").defer("ranges")


def get_job(model: str, number: str) -> Optimisation:
    is_number = number.isascii() and number.isdecimal() and len(number) < 19
    job = jobs_of(model).filter(pk=int(number) if is_number else 0).first()
    if job is None:
        raise NotFound(f"{quote(model)} has no optimisation {quote(number)}")
    return job


def trials_of(job: Optimisation) -> list[Trial]:
    return [Trial.from_json(each) for each in job.trials]


def get_trial(job: Optimisation, number: int) -> Trial:
    if number >= len(job.trials):
        raise NotFound(f"{job} has no trial {number}")
    return Trial.from_json(job.trials[number])


def finish(jobs: QuerySet[Optimisation], state: JobState, error: str = "") -> bool:
    """Ends the job, if it is unfinished, and deletes its inputs. Call this in a transaction."""
    numbers = list(jobs.values_list("pk", flat=True))
    ending = {"state": state, "step": "", "error": error, "finished_at": timezone.now()}
    if has_ended := bool(jobs.filter(finished_at=None).update(**ending)):
        OptimisationInput.objects.filter(job__in=numbers).delete()
    return has_ended


def cancel_job(actor: Caller, job: Optimisation) -> None:
    """The trials that it has finished can still be saved."""
    actor.require(Scope.UPLOAD, job.version.model.name)
    with changing():
        if not finish(Optimisation.objects.filter(pk=job.pk), JobState.CANCELLED):
            raise Conflict(f"{job} has ended already")
        record(actor, "cancel optimisation", job.version, {"id": job.pk})
    job.refresh_from_db()


def delete_job(actor: Caller, job: Optimisation) -> None:
    """One that is running stops."""
    actor.require(Scope.UPLOAD, job.version.model.name)
    with changing():
        record(actor, "delete optimisation", job.version, {"id": job.pk})
        Optimisation.objects.filter(pk=job.pk).delete()


def why_outdated(job: Optimisation) -> str:
    """Returns why the models that it has measured could not be made again, or ""."""
    if job.digest != job.version.digest:
        return f"{job.version} has been given other content since this optimisation began"
    if job.runtime not in ("", runtime.VERSION):
        return f"it began with ONNX Runtime {job.runtime}, and this is {runtime.VERSION}"
    return ""


def save_choice(actor: Caller, job: Optimisation, number: int, label: str) -> Version:
    """Makes the trial's model again, which any host can do, and adds it as a version."""
    trial = get_trial(job, number)
    if reason := why_outdated(job):
        raise Conflict(f"{reason}; optimise it again")
    with spool_folder() as folder:
        forms = Forms(job.version, folder, Children(folder), json.loads(job.ranges))
        return save_trial(actor, job.version, trial, forms, label)
