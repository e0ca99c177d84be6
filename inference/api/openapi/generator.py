"""Gives drf-spectacular each route's description, from its view and its row in OPERATIONS."""

import re
from typing import Any

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.utils import OpenApiParameter, OpenApiResponse

from inference.api import mlflow
from inference.api.http.authentication import ApiKeyAuthentication
from inference.api.http.conditions import ConditionalView
from inference.api.http.inference_view import InferenceView
from inference.api.http.messages import BINARY, JSON
from inference.api.http.views import MANAGE, NO_PARAMETERS
from inference.api.management import (
    aliases,
)
from inference.api.openapi import replies
from inference.api.openapi.operations import OPERATIONS, TABLE_FILES, Operation
from inference.api.openapi.replies import BYTES, STRING
from inference.api.tasks import embeddings, tei_views
from inference.api.tasks.files import MULTIPART
from inference.api.tasks.model_views import ModelView
from inference.operations.lookups import A_NAME
from inference.schema.option_kinds import Schema
from models_app.models import NAME

NAME_WITH_VERSION = STRING | {"pattern": f"^{NAME}(:{NAME})?$"}
PAST_LIMITS = "The key is at one of its limits. The header `Retry-After` has the seconds to wait."

NEXT_PAGE = OpenApiParameter(
    "Link", str, "header", description='The next page, as `<...>; rel="next"`.', response=[200]
)

# The form of an error on the routes of each kind of view. Its nearest base class decides.
ERRORS: dict[type, Schema] = {
    embeddings.OpenAiView: replies.OPENAI_ERROR,
    tei_views.OpenAiEmbed: replies.TEI_OPENAI_ERROR,
    mlflow.MlflowView: replies.MLFLOW_ERROR,
    object: replies.ERROR,
}

CONDITIONS = [
    OpenApiParameter(name, str, "header", description=meaning)
    for name, meaning in {
        "If-Match": "Act only if it still has this ETag. Otherwise the reply is 412.",
        "If-None-Match": "With `*`, act only if it does not exist. Otherwise the reply is 412.",
    }.items()
]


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
        module = module.removesuffix("_views") if package == "tasks" else module
        module = "registry" if module == "versions" else module
        return [package if module in ("views", "repository") else module]

    def get_override_parameters(self) -> list[Any]:
        names = re.findall(r"{(\w+)}", self.path)
        query = getattr(self.view, "parameters", {}).get(self.method, NO_PARAMETERS).fields
        named = NAME_WITH_VERSION if isinstance(self.view, ModelView) else A_NAME.schema()
        return [
            *(OpenApiParameter(name, named, "path") for name in names),
            *(
                OpenApiParameter(name, option.value_schema(), description=option.help)
                for name, option in query.items()
            ),
            *self._operation.parameters,
            *([NEXT_PAGE] if "after" in query else []),
            *self._conditions(),
        ]

    def _conditions(self) -> list[OpenApiParameter]:
        if not isinstance(self.view, ConditionalView):
            return []
        statuses = [] if isinstance(self.view, aliases.DryRun) else self._operation.statuses
        tagged: list[Any] = [each for each in statuses if each in (200, 201)]
        tag = OpenApiParameter("ETag", str, "header", description="For If-Match.", response=tagged)
        return [*([tag] if tagged else []), *([] if self.method == "GET" else CONDITIONS)]

    def get_request_serializer(self) -> Any:
        raw = {JSON: self._operation.raw_json, MULTIPART: self._operation.form}
        described = getattr(self.view, "bodies", {}).get(self.method)
        bodies = {JSON: described.schema()} if described else {}
        return bodies | {kind: raw.get(kind, BYTES) for kind in self._operation.raw_bodies} or None

    def get_response_serializers(self) -> Any:
        operation = self._operation
        answers = {
            (status, kind): BYTES if kind in (BINARY, *TABLE_FILES) else operation.reply
            for status in operation.statuses
            for kind in operation.reply_types
        }
        error = next(ERRORS[kind] for kind in type(self.view).__mro__ if kind in ERRORS)
        if isinstance(self.view, InferenceView) and self.method == "POST":
            answers[429, JSON] = OpenApiResponse(error, PAST_LIMITS)
        if error is not replies.ERROR:  # The worker refuses these before it has found the view.
            answers[414, JSON] = OpenApiResponse(replies.ERROR, "The address is too long.")
            answers[431, JSON] = OpenApiResponse(replies.ERROR, "The headers are too long.")
        return {**answers, ("default", JSON): OpenApiResponse(error, "What went wrong.")}


class ApiKeyScheme(OpenApiAuthenticationExtension):
    target_class = ApiKeyAuthentication
    name = "apiKey"

    def get_security_definition(self, auto_schema: AutoSchema) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
