"""The OpenAPI description of every route."""

import re
from typing import Any, NamedTuple

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse

from inference.api.http.authentication import ApiKeyAuthentication
from inference.api.http.messages import BINARY, JSON, PLAIN_TEXT
from inference.api.http.views import MANAGE, NO_PARAMETERS
from inference.api.management import aliases, examples, metrics, presets, registry
from inference.api.management.serializers import ModelSerializer, VersionSerializer
from inference.api.openapi import parts as parts
from inference.api.openapi.parts import BOOLEAN, BYTES, STRING, array, record
from inference.api.sessions import views as sessions
from inference.api.tasks import embeddings
from inference.api.tasks.files import MULTIPART
from inference.api.v2 import repository
from inference.api.v2 import views as v2


class Operation(NamedTuple):
    summary: str
    reply: Any = None  # a schema or a serializer; None for 204
    request: Any = None
    statuses: tuple[int, ...] = (200,)
    reply_types: tuple[str, ...] = (JSON,)
    request_types: tuple[str, ...] = (JSON,)
    parameters: tuple[OpenApiParameter, ...] = ()


def deletion(summary: str) -> Operation:
    return Operation(f"{summary}. 409 if it is in use", statuses=(204,))


MOVE = aliases.MOVE.schema() | {"required": ["version"]}
OPERATIONS: dict[tuple[type, str], Operation] = {
    (sessions.Health, "GET"): Operation(
        "Whether the server answers", STRING, reply_types=(PLAIN_TEXT,)
    ),
    (sessions.RuntimeVersion, "GET"): Operation(
        "ONNX Runtime's version", STRING, reply_types=(PLAIN_TEXT,)
    ),
    (sessions.Sessions, "GET"): Operation("List the sessions", array(parts.SESSION)),
    (sessions.Sessions, "POST"): Operation(
        "Serve a version that is uploaded, or in the model folder", parts.SESSION, parts.CREATE
    ),
    (sessions.OneSession, "GET"): Operation("Describe a session", parts.SESSION),
    (sessions.OneSession, "POST"): Operation(
        "Run a model on tensors, a table's rows or images",
        parts.TENSORS,
        parts.TENSORS_OR_ROWS,
        request_types=(JSON, BINARY, MULTIPART),
    ),
    (embeddings.Embed, "POST"): Operation("Embed texts", parts.EMBEDDINGS, parts.TEXTS),
    (embeddings.TextModels, "GET"): Operation(
        "List the names that take text", record({"object": STRING, "data": array(parts.TEXT_MODEL)})
    ),
    (embeddings.TextModel, "GET"): Operation("Describe a name that takes text", parts.TEXT_MODEL),
    (sessions.OneSession, "DELETE"): Operation(
        "Stop serving a version, and keep it stored. 409 if an alias needs it", BOOLEAN
    ),
    (registry.Models, "GET"): Operation("List the models", ModelSerializer(many=True)),
    (registry.OneModel, "GET"): Operation("Describe a model", ModelSerializer),
    (registry.OneModel, "PATCH"): Operation(
        "Change a model's description or settings", ModelSerializer, parts.MODEL_CHANGE
    ),
    (registry.OneModel, "DELETE"): deletion("Delete a model"),
    (registry.Versions, "GET"): Operation("List a model's versions", VersionSerializer(many=True)),
    (registry.OneVersion, "GET"): Operation("Describe a version", VersionSerializer),
    (registry.OneVersion, "PUT"): Operation(
        "Upload and serve an .onnx file, or a zip or tar of its folder",
        VersionSerializer,
        BYTES,
        statuses=(200, 201),
        request_types=(BINARY,),
    ),
    (registry.OneVersion, "PATCH"): Operation(
        "Serve a version with another preset, or state how it takes text or images",
        VersionSerializer,
        registry.VERSION_CHANGE.schema(),
    ),
    (registry.OneVersion, "DELETE"): deletion("Delete a version and its files"),
    (aliases.Aliases, "GET"): Operation("List a model's aliases", array(parts.ALIAS)),
    (aliases.OneAlias, "GET"): Operation(
        "Describe an alias, and how its shadow is doing", parts.ALIAS
    ),
    (aliases.OneAlias, "PUT"): Operation(
        "Move an alias. 409, with the differences, if a check fails", parts.ALIAS, MOVE
    ),
    (aliases.OneAlias, "DELETE"): Operation("Delete an alias", statuses=(204,)),
    (aliases.DryRun, "POST"): Operation(
        "Run a move's checks, and move nothing", parts.DRY_RUN, MOVE
    ),
    (aliases.Rollback, "POST"): Operation(
        "Move an alias back to its previous version", parts.ALIAS, aliases.CONDITION.schema()
    ),
    (examples.Examples, "GET"): Operation("List a model's examples", array(parts.EXAMPLE)),
    (examples.OneExample, "GET"): Operation("An example, with its values", parts.EXAMPLE),
    (examples.OneExample, "PUT"): Operation(
        "Add or replace an example", parts.EXAMPLE, parts.NEW_EXAMPLE, (200, 201)
    ),
    (examples.OneExample, "DELETE"): Operation("Delete an example", statuses=(204,)),
    (examples.Compare, "POST"): Operation(
        "Compare two versions or presets on the examples", parts.COMPARISON, examples.SIDES.schema()
    ),
    (metrics.Prometheus, "GET"): Operation(
        "This host's figures, for Prometheus", STRING, reply_types=(PLAIN_TEXT,)
    ),
    (presets.Presets, "GET"): Operation("List the presets", array(parts.PRESET)),
    (presets.Presets, "POST"): Operation("Create a preset", parts.PRESET, parts.PRESET, (201,)),
    (presets.OnePreset, "GET"): Operation("Describe a preset", parts.PRESET),
    (presets.OnePreset, "PUT"): Operation(
        "Create or replace a preset, and reload its sessions",
        parts.PRESET,
        parts.PRESET_CHANGE,
        (200, 201),
    ),
    (presets.OnePreset, "PATCH"): Operation(
        "Change some of a preset's fields; null unsets one", parts.PRESET, parts.PRESET_CHANGE
    ),
    (presets.OnePreset, "DELETE"): deletion("Delete a preset"),
    (v2.Live, "GET"): Operation("Whether the server answers", record({"live": BOOLEAN})),
    (v2.Ready, "GET"): Operation("Whether the server is ready", record({"ready": BOOLEAN})),
    (v2.ServerMetadata, "GET"): Operation("Describe the server", parts.V2_SERVER),
    (v2.ModelMetadata, "GET"): Operation("Describe a model", parts.V2_METADATA),
    (v2.ModelReady, "GET"): Operation(
        "Whether a model is ready", record({"name": STRING, "ready": BOOLEAN})
    ),
    (v2.ModelConfig, "GET"): Operation(
        "Describe a model as Triton's config would", parts.V2_CONFIG
    ),
    (v2.ModelStatistics, "GET"): Operation("A model's counters", parts.V2_STATISTICS),
    (v2.AllStatistics, "GET"): Operation("Every model's counters", parts.V2_STATISTICS),
    (v2.Infer, "POST"): Operation(
        "Run a model",
        parts.V2_REPLY,
        parts.V2_REQUEST,
        reply_types=(JSON, BINARY),
        request_types=(JSON, BINARY),
        parameters=(
            OpenApiParameter(
                v2.HEADER_LENGTH,
                int,
                "header",
                description="The JSON's length, if binary tensors follow it.",
            ),
        ),
    ),
    (repository.Index, "POST"): Operation(
        "List the versions that are, or could be, served", parts.V2_INDEX, record({}, ready=BOOLEAN)
    ),
    (repository.Load, "POST"): Operation("Load or reload a model", record({}), parts.V2_LOAD),
    (repository.Unload, "POST"): Operation("Stop serving a model", record({})),
}


class TableSchema(AutoSchema):
    """Describes each view from OPERATIONS. A view that is missing there fails the schema's test."""

    @property
    def _operation(self) -> Operation:
        return OPERATIONS[type(self.view), self.method]

    def get_operation_id(self) -> str:
        return "_".join([self.method.lower(), *re.findall(r"\w+", self.path)])

    def get_summary(self) -> str:
        return self._operation.summary

    def get_description(self) -> str:  # type: ignore[override]
        if not self.view.authentication_classes:
            return "Needs no key."
        return f"Needs the scope `{getattr(self.view, 'scopes', {}).get(self.method, MANAGE)}`."

    def get_tags(self) -> list[str]:
        *_, package, module = type(self.view).__module__.split(".")
        return [package if module in ("views", "repository") else module]

    def get_override_parameters(self) -> list[Any]:
        names = re.findall(r"{(\w+)}", self.path)
        query = getattr(self.view, "parameters", {}).get(self.method, NO_PARAMETERS).fields
        return [
            *(OpenApiParameter(name, parts.A_NAME, "path") for name in names),
            *(
                OpenApiParameter(name, option.value_schema(), description=option.help)
                for name, option in query.items()
            ),
            *self._operation.parameters,
        ]

    def get_request_serializer(self) -> Any:
        operation = self._operation
        bodies = {
            JSON: operation.request,
            BINARY: BYTES,
            MULTIPART: record({"image": array(BYTES)}),
        }
        return operation.request and {kind: bodies[kind] for kind in operation.request_types}

    def get_response_serializers(self) -> Any:
        operation = self._operation
        replies = {
            (status, kind): BYTES if kind == BINARY else operation.reply
            for status in operation.statuses
            for kind in operation.reply_types
        }
        error = parts.OPENAI_ERROR if isinstance(self.view, embeddings.OpenAiView) else parts.ERROR
        return {**replies, ("default", JSON): OpenApiResponse(error, "What went wrong.")}


class ApiKeyScheme(OpenApiAuthenticationExtension):
    target_class = ApiKeyAuthentication
    name = "apiKey"

    def get_security_definition(self, auto_schema: AutoSchema) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
