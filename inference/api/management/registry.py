"""Models and versions."""

from typing import Any

from django.db.models import Prefetch, QuerySet

from inference.api.http.lists import long_list
from inference.api.http.messages import ApiRequest, Reply, json_reply, no_content
from inference.api.http.views import UPLOAD, WAY_BACK, ApiView, forcing
from inference.api.management.serializers import ModelSerializer, VersionSerializer
from inference.errors import BadRequest
from inference.operations import versions
from inference.operations.ingest.staging import MODEL_FILE, Staged, check_size, staging
from inference.operations.lookups import get_model, get_preset, get_version
from inference.operations.task_settings import state_settings
from inference.schema.option_kinds import Body, Group, Text
from inference.schema.options import OwnOptions
from inference.tasks.table import ADAPTERS, STATED
from models_app.models import Model, Origin, Version

PRESET_CHOICE = Group(fields={"preset": Text("By default `auto`, or the one that it has.")})
VERSION_CHANGE = Body(fields={**PRESET_CHOICE.fields, **STATED.fields})


def version_json(version: Version) -> Any:
    return VersionSerializer(get_version(version.model.name, version.label)).data


class Models(ApiView):
    def get(self, request: ApiRequest) -> Reply:
        labels = Version.objects.only("label", "model")
        models: QuerySet[Model] = Model.objects.prefetch_related(
            Prefetch("versions", labels), Prefetch("aliases__version", labels)
        )
        if request.user.models:
            models = models.filter(name__in=request.user.models)
        return json_reply(long_list(map(ModelSerializer().to_representation, models.iterator(50))))


class OneModel(ApiView):
    parameters = forcing("Delete it with its aliases, versions and examples.")
    bodies = {"PATCH": versions.MODEL_CHANGE}

    def get(self, request: ApiRequest, model: str) -> Reply:
        return json_reply(ModelSerializer(get_model(model)).data)

    def patch(self, request: ApiRequest, model: str) -> Reply:
        changed = versions.change_model(request.user, model, self.body())
        return json_reply(ModelSerializer(changed).data)

    def delete(self, request: ApiRequest, model: str) -> Reply:
        versions.delete_model(request.user, model, self.is_forced())
        return no_content()


class Versions(ApiView):
    def get(self, request: ApiRequest, model: str) -> Reply:
        found = (
            get_model(model).versions.select_related("session__preset").prefetch_related("aliases")
        )
        return json_reply(long_list(map(VersionSerializer().to_representation, found.iterator(50))))


class OneVersion(ApiView):
    scopes = {**ApiView.scopes, "PUT": UPLOAD}
    parameters = {"PUT": PRESET_CHOICE, **forcing(WAY_BACK)}
    bodies = {"PATCH": VERSION_CHANGE}

    def get(self, request: ApiRequest, model: str, version: str) -> Reply:
        return json_reply(VersionSerializer(get_version(model, version)).data)

    def put(self, request: ApiRequest, model: str, version: str) -> Reply:
        preset = self.query().get("preset")
        versions.check_upload(request.user, model, version, preset)
        check_size(request.left or 0)
        with staging() as stage:
            stage.add(MODEL_FILE, request)
            staged = Staged(stage.finish(), Origin.UPLOAD)
            added, is_new = versions.add_version(request.user, model, version, staged, preset)
        return json_reply(version_json(added), 201 if is_new else 200)

    def patch(self, request: ApiRequest, model: str, version: str) -> Reply:
        found, given = get_version(model, version), self.body()
        settings = {task: given[task] for task in ADAPTERS if task in given}
        if bool(settings) == ("preset" in given):
            names = " or ".join(f"`{task}`" for task in ADAPTERS)
            raise BadRequest(f"the body needs either `preset`, or the settings {names}")
        if settings:
            return json_reply(version_json(state_settings(request.user, found, settings)))
        own: OwnOptions = found.session.option if found.serving else {}
        preset = get_preset(given["preset"])
        return json_reply(version_json(versions.set_session(request.user, found, preset, own)))

    def delete(self, request: ApiRequest, model: str, version: str) -> Reply:
        versions.delete_version(request.user, model, version, self.is_forced())
        return no_content()
