"""The page on which a version's settings for its tasks are stated."""

from django import forms
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse

from inference.admin.base import actor, page_of, sentence
from inference.admin.option_fields import SEPARATOR, fields_for, flatten, nest
from inference.errors import ServerError
from inference.operations.task_settings import state_settings
from inference.schema.signature import Signature
from inference.tasks.table import STATED, TASKS
from inference.tasks.task import PROBLEM, Task
from models_app.models import Version


def possible_tasks(version: Version) -> list[Task]:
    signature = Signature.from_json(version.signature)
    tasks = TASKS.values()
    return [task for task in tasks if task.name in version.adapters or task.may_suit(signature)]


def in_effect(version: Version, task: Task) -> dict[str, str]:
    """Returns those of its settings that could be stated."""
    return {
        name: f"{value:.6g}" if isinstance(value, float) else str(value)
        for name, value in version.adapters.get(task.name, {}).items()
        if name in task.stated.fields and value is not None
    }


def settings_page(
    request: HttpRequest, version: Version, context: dict[str, object]
) -> HttpResponse:
    initial = flatten(version.stated, STATED)
    form = forms.Form(request.POST if request.method == "POST" else None, initial=initial)
    form.fields.update(fields_for(STATED))
    if form.is_valid():
        try:
            changes = dict.fromkeys(STATED.fields) | nest(form.cleaned_data)
            state_settings(actor(request), version, changes)
        except ServerError as error:
            form.add_error(None, sentence(error))
        else:
            return HttpResponseRedirect(page_of(version))
    sections = []
    for task in possible_tasks(version):
        prefix = task.name + SEPARATOR
        for name, value in in_effect(version, task).items():
            form.fields[prefix + name].help_text += f" In effect: {value}."
        fields = [form[name] for name in form.fields if name.startswith(prefix)]
        problem = version.adapters.get(task.name, {}).get(PROBLEM)
        sections.append((task.name, task.stated.help, problem, fields))
    context |= {"title": f"Text and images for {version}", "form": form, "sections": sections}
    return TemplateResponse(
        request, "admin/ortsite/task_settings.html", context | {"version": version}
    )
