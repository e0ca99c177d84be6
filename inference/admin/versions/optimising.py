"""The page that optimises a version, and saves the user's choice."""

from collections.abc import Iterator
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import reverse
from django.utils.text import capfirst

from inference.admin.base import actor, page_of, render_page, sentence
from inference.admin.editing.new_versions import NewVersionForm
from inference.admin.editing.removals import Removal, gone, removal_page
from inference.admin.editing.submissions import Submission, hidden_field
from inference.catalogue.callers import Caller
from inference.errors import Forbidden, ServerError
from inference.operations.versions import next_label
from inference.tasks.table import supported
from inference.tuning import jobs
from inference.tuning.inputs import LINE, MOST_INPUTS, Input, read_file, read_lines, task_for
from inference.tuning.saving import needs_preset
from models_app.models import Optimisation, Version

# It runs the version, and its whole purpose is to add another.
PERMISSIONS = ("models_app.run_version", "models_app.add_version")


def _number(name: str, kind: type[forms.IntegerField], **more: Any) -> forms.Field:
    option: Any = jobs.JOB_OPTIONS.fields[name]
    return kind(min_value=option.lowest, max_value=option.highest, **more)


class StartForm(forms.Form):
    texts = forms.CharField(required=False, widget=forms.Textarea({"rows": 5}))
    examples = forms.BooleanField(required=False, initial=True)
    concurrency = _number(
        "concurrency", forms.IntegerField, label="Callers at once", initial=jobs.DEFAULT_CALLERS
    )
    seconds = _number(
        "seconds", forms.FloatField, label="Seconds a trial", initial=jobs.DEFAULT_SECONDS
    )


class SaveForm(NewVersionForm):
    trial = forms.IntegerField(min_value=0, error_messages={"required": "Choose a row to save."})

    def __init__(self, *args: Any, job: Optimisation, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._job = job

    @property
    def model_name(self) -> str:
        return self._job.version.model.name

    def perform(self, caller: Caller) -> Version:
        self._trial = jobs.get_trial(self._job, number := self.cleaned_data["trial"])
        if needs_preset(self._trial) and not self.request.user.has_perm("models_app.add_preset"):
            raise Forbidden("a batch size is saved in a new preset, and you may not add presets")
        return jobs.save_choice(caller, self._job, number, self.label)

    def outcome(self) -> str:
        return f"Version {self.instance} is served: {self._trial}. No alias points at it yet."


def optimise_page(request: HttpRequest, version: Version) -> HttpResponse:
    """With `?end=`, it is the page that cancels or deletes the job that `?job=` names."""
    action, ending = request.POST.get("action"), ENDINGS.get(request.GET.get("end", ""))
    if (request.method == "POST" or ending) and not request.user.has_perms(PERMISSIONS):
        raise PermissionDenied
    every = version.optimisations.all()
    number = request.POST.get("job") or request.GET.get("job", "")
    job = (every.filter(pk=int(number[:18])) if number.isdecimal() else every).first()
    if not job and (number or ending) and action != "start":
        return gone(request, Optimisation, request.path)
    if job and ending:
        return removal_page(request, job, ending)
    start = StartForm(request.POST if action == "start" else None)
    if start.is_valid():
        try:
            _start(request, version, start.cleaned_data)
            return HttpResponseRedirect(request.path)
        except ServerError as error:
            start.add_error(None, sentence(error))
    save = job and SaveForm.for_request(request)(
        request.POST if action == "save" else None, job=job
    )
    if save and save.is_valid():
        return HttpResponseRedirect(page_of(save.instance))
    context = _context(request, version, job) | {"start": start, "save": save}
    return render_page(request, "optimise.html", context)


def _context(request: HttpRequest, version: Version, job: Optimisation | None) -> dict[str, Any]:
    may_change, displaced = request.user.has_perms(PERMISSIONS), _displaced(version)
    tasks, trials = supported(version.adapters), jobs.trials_of(job) if job else []
    return {
        "title": f"Optimise {version}",
        "version": version,
        "shown": hidden_field({"results to delete": displaced}),
        "displaced": displaced,
        "job": job,
        "others": version.optimisations.defer("ranges", "trials").exclude(pk=job.pk if job else 0),
        "trials": trials,
        "done": sum(each.is_over for each in trials),
        "has_classes": any(
            each.figures and each.figures.top_class_percent is not None for each in trials
        ),
        "may_change": may_change,
        "may_save": may_change and job and job.finished_at and any(each.figures for each in trials),
        "may_start": may_change and not jobs.unfinished_jobs().filter(version=version).exists(),
        "next_label": next_label(version.model.name),
        "examples": version.model.examples.count(),
        "takes_text": bool(task_for(version.adapters, LINE)),
        "file_nouns": [task.noun for task in tasks if task.file_input],
        "most_inputs": MOST_INPUTS,
        "most_bytes": settings.REQUEST_PAYLOAD_LIMIT,
    }


def _start(request: HttpRequest, version: Version, given: dict[str, Any]) -> None:
    texts = given.pop("texts").encode()

    def inputs() -> Iterator[Input]:
        yield from read_lines("the texts", LINE, texts)
        for file in request.FILES.getlist("files"):
            yield from read_file(file.name or "", file.read())

    displaced = _displaced(version)
    Submission(request).perform(
        lambda: jobs.start_job(actor(request), version, inputs(), given),
        lambda: {"results to delete": _displaced(version)},
    )
    if displaced:
        messages.warning(request, f"The results of {displaced} are deleted, to make room.")


def _displaced(version: Version) -> str:
    return ", ".join(map(str, jobs.displaced_jobs(version)))


def _home(job: Optimisation) -> str:
    return reverse("admin:models_app_version_optimise", args=[job.version_id])


def _cancellation(job: Optimisation) -> Removal:
    kept = "The trials that it has finished can be saved."
    return Removal(
        lambda caller: jobs.cancel_job(caller, job),
        ["It cannot be resumed, as its inputs are deleted.", kept],
        f"{capfirst(str(job))} is cancelled. {kept}",
        ["It has ended already."] if job.finished_at else [],
        "Stop",  # A button that said "Cancel" would read as the way out of this page.
        subject=f"{job} of {job.version}",
        home=_home(job),
    )


def _deletion(job: Optimisation) -> Removal:
    consequences = [
        "Its figures are deleted for good, and none of its rows can be saved any more.",
        "Versions that were saved from it are kept.",
    ]
    return Removal(
        lambda caller: jobs.delete_job(caller, job),
        consequences if job.finished_at else ["It has not ended, and is stopped.", *consequences],
        f"{capfirst(str(job))} is deleted, with its results.",
        subject=f"{job} of {job.version}",
        home=_home(job),
    )


ENDINGS = {"cancel": _cancellation, "delete": _deletion}
