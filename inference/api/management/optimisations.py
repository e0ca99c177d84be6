"""Background searches for a faster form of a version."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from itertools import chain
from typing import Any

from inference.api.http.messages import ApiRequest, Reply, json_reply, no_content
from inference.api.http.views import UPLOAD, ApiView
from inference.api.management.versions import version_json
from inference.api.tasks.files import MULTIPART, read_form
from inference.codecs.sessions import TENSORS_OR_ROWS
from inference.errors import BadRequest
from inference.operations.lookups import A_NAME, version_or_default
from inference.operations.versions import next_label
from inference.schema.option_kinds import AnyJson, Body, Group, ListOf, String, Text, Whole, refusal
from inference.system import memory
from inference.tuning import jobs
from inference.tuning.inputs import LINE, MOST_INPUTS, TASK_BODY, TENSORS, Input, read_file
from inference.tuning.trials import Trial
from inference.wording import is_unicode
from models_app.models import Optimisation

FORM_FIELDS = Group(
    fields={"version": Text("By default, the model's default version."), **jobs.JOB_OPTIONS.fields}
)
NEW_JOB = Body(
    fields={
        **FORM_FIELDS.fields,
        "bodies": ListOf(
            "Typical request bodies, as the sessions API or the version's task takes them.",
            AnyJson(described_by={"anyOf": [TENSORS_OR_ROWS, TASK_BODY.schema()]}),
            MOST_INPUTS,
        ),
        "texts": ListOf("Typical texts, for a version that takes text.", String(), MOST_INPUTS),
    },
    example={"version": "1", "bodies": [{"x": [[1, 2, 3, 4]]}]},
    may_be_empty=True,
    largest=16 * 2**20,
)
CHOICE = Body(
    fields={"trial": Whole("The trial's number."), "version": A_NAME},
    required=("trial",),
    example={"trial": 7, "version": "1-int8"},
)


def _job_json(job: Optimisation) -> dict[str, object]:
    trials = jobs.trials_of(job)
    return {
        "id": job.pk,
        "model": job.version.model.name,
        "version": job.version.label,
        "state": job.state,
        "step": job.step or None,
        "error": job.error or None,
        "trials_done": sum(each.is_over for each in trials),
        "concurrency": job.concurrency,
        "seconds": job.seconds,
        "calibration_inputs": job.calibration_inputs,
        "measured_inputs": job.measured_inputs,
        "trials": [_trial_json(*pair) for pair in enumerate(trials)],
        "created_at": job.created_at.isoformat(),
        "finished_at": job.finished_at and job.finished_at.isoformat(),
    }


def _trial_json(number: int, trial: Trial) -> dict[str, object]:
    return {
        "trial": number,
        **asdict(trial),
        "lossy": trial.is_lossy,
        "skipped": trial.skipped or None,
    }


class Optimisations(ApiView):
    scopes = {**ApiView.scopes, "POST": UPLOAD}
    bodies = {"POST": NEW_JOB}

    def get(self, request: ApiRequest, model: str) -> Reply:
        return json_reply([_job_json(each) for each in jobs.jobs_of(model)])

    def post(self, request: ApiRequest, model: str) -> Reply:
        if request.META.get("CONTENT_TYPE", "").lower().startswith(MULTIPART):
            given, inputs = _read_files(request)
        else:
            given = self.body()
            inputs = _read_values(given.pop("bodies", []), given.pop("texts", []))
        version = version_or_default(model, given.pop("version", None))
        return json_reply(_job_json(jobs.start_job(request.user, version, inputs, given)), 202)


def _read_files(request: ApiRequest) -> tuple[dict[str, Any], Iterator[Input]]:
    body = request.body()
    memory.hold(3 * len(body))
    given: dict[str, Any] = {}
    files = read_form(request, body, MOST_INPUTS, "files", FORM_FIELDS, given)
    for name in given.keys() & jobs.JOB_OPTIONS.fields:  # A form has only text.
        with suppress(ValueError, RecursionError):
            given[name] = json.loads(given[name])
    inputs = chain.from_iterable(read_file(*file) for file in files)
    return FORM_FIELDS.clean(given, "the form"), inputs


def _read_values(bodies: list[Any], texts: list[str]) -> Iterator[Input]:
    for at, body in enumerate(bodies):
        try:
            yield Input(f"bodies[{at}]", TENSORS, json.dumps(body, allow_nan=False).encode())
        except ValueError:
            raise BadRequest(f"bodies[{at}] has a number beyond 1.8e308") from None
    for at, text in enumerate(texts):
        if not is_unicode(text):
            raise refusal(f"texts[{at}]", "a string of Unicode text", text)
        yield Input(f"texts[{at}]", LINE, text.encode())


class OneOptimisation(ApiView):
    scopes = {**ApiView.scopes, "DELETE": UPLOAD}

    def get(self, request: ApiRequest, model: str, number: str) -> Reply:
        return json_reply(_job_json(jobs.get_job(model, number)))

    def delete(self, request: ApiRequest, model: str, number: str) -> Reply:
        jobs.delete_job(request.user, jobs.get_job(model, number))
        return no_content()


class Cancel(ApiView):
    scopes = {"POST": UPLOAD}

    def post(self, request: ApiRequest, model: str, number: str) -> Reply:
        jobs.cancel_job(request.user, job := jobs.get_job(model, number))
        return json_reply(_job_json(job))


class Save(ApiView):
    scopes = {"POST": UPLOAD}
    bodies = {"POST": CHOICE}

    def post(self, request: ApiRequest, model: str, number: str) -> Reply:
        job, given = jobs.get_job(model, number), self.body()
        label = given.get("version", next_label(model))
        added = jobs.save_choice(request.user, job, given["trial"], label)
        return json_reply(version_json(request, added), 201)
