"""Presets. A preset's options sit beside its name and description."""

from typing import Any

from inference.api.http.conditions import ConditionalView
from inference.api.http.messages import ApiRequest, Reply, json_reply, no_content
from inference.api.http.views import ApiView
from inference.api.management.serializers import preset_json
from inference.errors import BadRequest, NotFound
from inference.operations.lookups import A_NAME, get_preset
from inference.operations.presets import delete_preset, save_preset
from inference.schema.option_kinds import Body, String
from inference.schema.options import PRESET_OPTIONS
from models_app.models import Preset

# The operation checks the options, with the same descriptions, as it does for the admin.
PRESET_CHANGE = Body(
    fields={"description": String(), **PRESET_OPTIONS.fields},
    example={"description": "Merges up to 32 rows.", "max_batch_size": 32},
)
NEW_PRESET = Body(
    fields={"name": A_NAME, **PRESET_CHANGE.fields},
    required=("name",),
    example={"name": "two-threads", "session_options": {"intra_op_num_threads": 2}},
)


class PresetView(ApiView):
    def initial(self, request: Any, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        request.user.require_all_models("using presets")


class Presets(PresetView):
    bodies = {"POST": NEW_PRESET}

    def get(self, request: ApiRequest) -> Reply:
        return json_reply([preset_json(preset) for preset in Preset.objects.all()])

    def post(self, request: ApiRequest) -> Reply:
        return _save(request, request.json(NEW_PRESET), replace=False)


class OnePreset(ConditionalView, PresetView):
    bodies = {"PUT": PRESET_CHANGE, "PATCH": PRESET_CHANGE}

    def find(self) -> Preset:
        return get_preset(self.kwargs["preset"], NotFound)

    def get(self, request: ApiRequest, preset: str) -> Reply:
        return json_reply(preset_json(get_preset(preset, NotFound)))

    def put(self, request: ApiRequest, preset: str) -> Reply:
        return _save(request, _named(request.json(PRESET_CHANGE), preset), replace=True)

    def patch(self, request: ApiRequest, preset: str) -> Reply:
        old = get_preset(preset, NotFound)
        fields = _patched(preset_json(old), request.json(PRESET_CHANGE))
        return _save(request, _named(fields, preset), replace=True, based_on=old)

    def delete(self, request: ApiRequest, preset: str) -> Reply:
        delete_preset(request.user, preset)
        return no_content()


def _patched(fields: dict[str, object], patch: dict[str, object]) -> dict[str, object]:
    """Applies a JSON Merge Patch, in which objects merge and null removes."""
    merged = dict(fields)
    for name, value in patch.items():
        if value is None:
            merged.pop(name, None)
        elif isinstance(value, dict) and isinstance(before := merged.get(name), dict):
            merged[name] = _patched(before, value)
        else:
            merged[name] = value
    return merged


def _named(fields: dict[str, object], name: str) -> dict[str, object]:
    if fields.get("name", name) != name:
        raise BadRequest("a preset cannot be renamed; create one with the new name")
    return {**fields, "name": name}


def _save(
    request: ApiRequest, fields: dict[str, object], replace: bool, based_on: Preset | None = None
) -> Reply:
    name = A_NAME.clean(fields.pop("name", None), "name")
    description = String().clean(fields.pop("description", ""), "description")
    preset, is_new = save_preset(request.user, name, description, fields, replace, based_on)
    return json_reply(preset_json(preset), 201 if is_new else 200)
