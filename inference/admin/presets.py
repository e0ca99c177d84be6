"""Presets. Their form is made from the table of options."""

from typing import Any

from django.contrib import admin
from django.db.models import Count, QuerySet
from django.http import HttpRequest

from inference.admin.base import listed, named
from inference.admin.editing.forms import OperationForm
from inference.admin.editing.pages import OperationAdmin
from inference.admin.editing.removals import Removal
from inference.admin.option_fields import SEPARATOR, fields_for, flatten, nest
from inference.catalogue.callers import Caller
from inference.operations.presets import delete_preset, save_preset
from inference.schema.options import PRESET_OPTIONS
from models_app.models import DEFAULT_PRESET, Preset, Version

OPTION_FIELDS = dict(fields_for(PRESET_OPTIONS))
GROUP_TITLES = {"session_options": "Session options", "cuda_options": "CUDA options"}


class PresetForm(OperationForm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial.update(flatten(self.instance.options, PRESET_OPTIONS))

    def perform(self, caller: Caller) -> Preset:
        given = self.cleaned_data
        options = nest({name: given[name] for name in OPTION_FIELDS})
        name = given.get("name") or self.instance.name
        return save_preset(
            caller, name, given["description"], options, replace=bool(self.instance.pk)
        )[0]

    def outcome(self) -> str:
        users = _users(self.instance)
        return super().outcome() + (f" It is in effect for {users}." if users else "")


def _users(preset: Preset) -> str:
    return listed([str(each) for each in preset.sessions.select_related("version__model")])


def _members(group: str) -> list[str]:
    return [name for name in OPTION_FIELDS if name.rpartition(SEPARATOR)[0] == group]


@admin.register(Preset)
class PresetAdmin(OperationAdmin):
    form = type("PresetForm", (PresetForm,), dict(OPTION_FIELDS))
    list_display = ["name", "description", "settings", "session_count"]
    search_fields = ["name"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Preset]:
        return Preset.objects.annotate(session_count=Count("sessions")).order_by("name")

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        if obj and not self.has_change_permission(request, obj):
            return [(None, {"fields": ["name", "description", "settings"]})]
        users = obj and _users(obj)
        note = users and f"Other options reload {users}, once each has passed a load check."
        fieldsets: list[Any] = [
            (None, {"fields": ["name", "description", *_members("")], "description": note})
        ]
        for group, title in GROUP_TITLES.items():
            classes = [] if obj and obj.options.get(group) else ["collapse"]
            fieldsets.append((title, {"fields": _members(group), "classes": classes}))
        return fieldsets

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return ["name", "settings"] if obj else []

    def removal(self, preset: Preset) -> Removal:
        consequences, obstacles = ["Its options are deleted for good."], []
        stopped = Version.objects.filter(session=None, last_session__preset=preset.name)
        if names := [str(each) for each in stopped.select_related("model")]:
            consequences.append(
                f"It was last used by {named('stopped version', names)}. Serving such a version "
                f"again gives it the preset {DEFAULT_PRESET}."
            )
        if users := _users(preset):
            obstacles.append(f"It is in use by {users}. Choose another preset there first.")
        if preset.name == DEFAULT_PRESET:
            obstacles = ["It is the default preset, so it can be changed but not deleted."]
        return Removal(
            lambda caller: delete_preset(caller, preset.name),
            consequences,
            f"The preset {preset} is deleted.",
            obstacles,
        )

    def settings(self, preset: Preset) -> str:
        flat = flatten(preset.options, PRESET_OPTIONS)
        return ", ".join(f"{name.rpartition(SEPARATOR)[2]}={value}" for name, value in flat.items())

    @admin.display(description="Sessions", ordering="session_count")
    def session_count(self, preset: Any) -> int:
        return int(preset.session_count)
