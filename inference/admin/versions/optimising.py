"""The page that optimises a version, and saves the user's choice."""

from collections.abc import Iterator
from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404
from django.template.response import TemplateResponse
from django.utils.text import capfirst

from inference.admin.base import actor, page_of, sentence
from inference.admin.editing.submissions import Submission, hidden_field
from inference.errors import Forbidden, ServerError
from inference.operations.preconditions import Repeated, refuse_repeat
from inference.operations.versions import next_label
from inference.tasks.table import supported
from inference.tuning import jobs
from inference.tuning.inputs import LINE, MOST_INPUTS, Input, read_file, read_lines, task_for
from inference.tuning.saving import needs_preset
from models_app.models import LONGEST_NAME, Optimisation, Version, validate_name

# It runs the version, and its whole purpose is to add another.
PERMISSIONS = ("models_app.run_version", "models_app.add_version")
ENDINGS = {
    "cancel": (jobs.cancel_job, "is cancelled. The trials that it has finished can be saved"),
    "delete": (jobs.delete_job, "is deleted, with its results"),
}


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


class SaveForm(forms.Form):
    trial = forms.IntegerField(min_value=0, error_messages={"required": "Choose a row to save."})
    version = forms.CharField(required=False, max_length=LONGEST_NAME, validators=[validate_name])


def optimise_page(request: HttpRequest, version: Version, context: dict[str, Any]) -> HttpResponse:
    action, may_change = request.POST.get("action"), request.user.has_perms(PERMISSIONS)
    if request.method == "POST" and not may_change:
        raise PermissionDenied
    every = version.optimisations.all()
    number = request.POST.get("job") or request.GET.get("job", "")
    submission = Submission(request.POST)
    refuse_repeat(submission.id)  # The job may be what the first press has deleted.
    job = get_object_or_404(every, pk=int(number[:18])) if number.isdecimal() else every.first()
    start = StartForm(request.POST if action == "start" else None)
    save = SaveForm(request.POST if action == "save" else None)
    try:
        if start.is_valid():
            _start(request, version, start.cleaned_data)  # A version has one job at a time.
            return HttpResponseRedirect(request.path)
        if job and save.is_valid():
            added = submission.perform(lambda: _save(request, job, save.cleaned_data))
            submission.report_pruning(request)
            return HttpResponseRedirect(page_of(added))
        if job and action in ENDINGS:
            end, outcome = ENDINGS[action]
            submission.perform(lambda: end(actor(request), job))
            messages.success(request, f"{capfirst(str(job))} {outcome}.")
            return HttpResponseRedirect(request.path)
    except Repeated:
        raise
    except ServerError as error:
        context["problem"] = sentence(error)
    tasks, trials = supported(version.adapters), jobs.trials_of(job) if job else []
    context |= {
        "title": f"Optimise {version}",
        "version": version,
        "shown": hidden_field(),
        "job": job,
        "others": every.defer("ranges", "trials").exclude(pk=job.pk if job else 0),
        "trials": trials,
        "done": sum(each.is_over for each in trials),
        "has_classes": any(
            each.figures and each.figures.top_class_percent is not None for each in trials
        ),
        "may_change": may_change,
        "may_save": may_change and job and job.finished_at and any(each.figures for each in trials),
        "may_start": may_change and not jobs.unfinished_jobs().filter(version=version).exists(),
        "start": start,
        "save": save,
        "next_label": next_label(version.model.name),
        "examples": version.model.examples.count(),
        "takes_text": bool(task_for(version.adapters, LINE)),
        "file_nouns": [task.noun for task in tasks if task.file_input],
        "most_inputs": MOST_INPUTS,
        "most_bytes": settings.REQUEST_PAYLOAD_LIMIT,
    }
    return TemplateResponse(request, "admin/ortsite/optimise.html", context)


def _start(request: HttpRequest, version: Version, given: dict[str, Any]) -> None:
    texts = given.pop("texts").encode()

    def inputs() -> Iterator[Input]:
        yield from read_lines("the texts", LINE, texts)
        for file in request.FILES.getlist("files"):
            yield from read_file(file.name or "", file.read())

    jobs.start_job(actor(request), version, inputs(), given)


def _save(request: HttpRequest, job: Optimisation, given: dict[str, Any]) -> Version:
    trial = jobs.get_trial(job, given["trial"])
    if needs_preset(trial) and not request.user.has_perm("models_app.add_preset"):
        raise Forbidden("a batch size is saved in a new preset, and you may not add presets")
    label = given["version"] or next_label(job.version.model.name)
    added = jobs.save_choice(actor(request), job, given["trial"], label)
    messages.success(request, f"Version {added} is served: {trial}. No alias points at it yet.")
    return added
