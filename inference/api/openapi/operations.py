"""What each route does, and what it answers with."""

from typing import Any, NamedTuple

from drf_spectacular.utils import OpenApiParameter

from inference.api import mlflow
from inference.api.http.messages import BINARY, JSON, PLAIN_TEXT
from inference.api.management import (
    aliases,
    changes,
    examples,
    keys,
    metrics,
    optimisations,
    presets,
    registry,
    versions,
)
from inference.api.management.serializers import ModelSerializer, VersionSerializer
from inference.api.openapi import replies
from inference.api.openapi.replies import BOOLEAN, BYTES, STRING, array, record
from inference.api.sessions import views as sessions
from inference.api.tasks import embeddings, hugging_face, rerank, table_files, tei_views
from inference.api.tasks.files import MULTIPART
from inference.api.v1 import views as v1
from inference.api.v2 import repository
from inference.api.v2 import views as v2
from inference.codecs.sessions import TENSORS, TENSORS_OR_ROWS
from inference.codecs.table_files.formats import FORMATS
from inference.schema.option_kinds import Schema
from inference.schema.pipelines.definition import DEFINITION
from inference.system import tars

TABLE_FILES = tuple(each.media_types[0] for each in FORMATS)


class Operation(NamedTuple):
    summary: str
    reply: Any = None  # a schema or a serializer; None for 204
    statuses: tuple[int, ...] = (200,)
    reply_types: tuple[str, ...] = (JSON,)
    raw_bodies: tuple[str, ...] = ()  # the media types that it takes besides its view's JSON
    form: Schema = record({"image": array(BYTES)})  # if MULTIPART is among those
    raw_json: Schema = TENSORS_OR_ROWS  # if JSON is among those
    parameters: tuple[OpenApiParameter, ...] = ()


def deletion(summary: str) -> Operation:
    return Operation(f"{summary}. 409 if it is in use", statuses=(204,))


OPERATIONS: dict[tuple[type, str], Operation] = {
    (sessions.Health, "GET"): Operation(
        "Whether the server answers", STRING, reply_types=(PLAIN_TEXT,)
    ),
    (sessions.RuntimeVersion, "GET"): Operation(
        "ONNX Runtime's version", STRING, reply_types=(PLAIN_TEXT,)
    ),
    (sessions.Sessions, "GET"): Operation("List the sessions", array(replies.SESSION)),
    (sessions.Sessions, "POST"): Operation(
        "Serve a version that is uploaded, or in the model folder", replies.SESSION
    ),
    (sessions.OneSession, "GET"): Operation("Describe a session", replies.SESSION),
    (sessions.OneSession, "POST"): Operation(
        "Run a model on tensors, a table's rows or images",
        TENSORS,
        reply_types=(JSON, *TABLE_FILES),
        raw_bodies=(JSON, BINARY, MULTIPART, *TABLE_FILES),
    ),
    (hugging_face.RunTask, "POST"): Operation(
        "Do a version's task, as Hugging Face's inference API does",
        replies.TASK_REPLY,
        raw_bodies=(BINARY, MULTIPART),
    ),
    (tei_views.Embed, "POST"): Operation("Embed texts", array(replies.SCORES)),
    (tei_views.EmbedAll, "POST"): Operation(
        "Give a vector for each token", array(array(replies.SCORES))
    ),
    (tei_views.EmbedSparse, "POST"): Operation(
        "Always 424: SPLADE is not implemented", statuses=()
    ),
    (tei_views.Similarity, "POST"): Operation(
        "Give the cosine between one text and each of some others", replies.SCORES
    ),
    (tei_views.Rerank, "POST"): Operation("Put texts in order for a query", replies.RANKS),
    (tei_views.Predict, "POST"): Operation("Classify texts or pairs", replies.PREDICTIONS),
    (tei_views.Tokenize, "POST"): Operation("Tokenise texts", array(array(replies.TOKEN))),
    (tei_views.Decode, "POST"): Operation("Turn token ids into texts", array(STRING)),
    (tei_views.OpenAiEmbed, "POST"): Operation("Embed texts, in OpenAI's form", replies.EMBEDDINGS),
    (tei_views.Info, "GET"): Operation("Describe a version that takes text", replies.TEI_INFO),
    (tei_views.Health, "GET"): Operation(
        "Whether a version can answer, or with no key, the host", STRING, reply_types=(PLAIN_TEXT,)
    ),
    (mlflow.Invocations, "POST"): Operation(
        "Run a version, as MLflow's scoring server does",
        replies.MLFLOW_PREDICTIONS,
        reply_types=(JSON, *TABLE_FILES),
        raw_bodies=TABLE_FILES,
    ),
    (table_files.Columns, "GET"): Operation(
        "The columns that a version reads from a file", replies.ROW_INPUTS
    ),
    (mlflow.Ping, "GET"): Operation("The same as `health`", STRING, reply_types=(PLAIN_TEXT,)),
    (mlflow.Version, "GET"): Operation(
        "The release of MLflow whose protocol is spoken", STRING, reply_types=(PLAIN_TEXT,)
    ),
    (embeddings.Embed, "POST"): Operation("Embed texts or images", replies.EMBEDDINGS),
    (rerank.Rerank, "POST"): Operation("Rerank documents, as Cohere and Jina do", replies.RANKING),
    (rerank.RerankV2, "POST"): Operation("Rerank documents, as Cohere does", replies.RANKING),
    (v1.Models, "GET"): Operation(
        "List the names that give embeddings, as OpenAI does, and every model, as KServe does",
        record({"object": STRING, "data": array(replies.TEXT_MODEL), "models": array(STRING)}),
    ),
    (v1.Status, "GET"): Operation(
        "Describe a name, for the clients of OpenAI, KServe and TF Serving", replies.V1_MODEL
    ),
    (v1.VersionStatus, "GET"): Operation("A version's state", record(replies.V1_STATUSES)),
    (v1.Metadata, "GET"): Operation("Describe a model, as TF Serving does", replies.V1_METADATA),
    (v1.Predict, "POST"): Operation(
        "Run a model, as KServe's v1 protocol and TF Serving do", replies.V1_REPLY
    ),
    (sessions.OneSession, "DELETE"): Operation(
        "Stop serving a version, and keep it stored. 409 if an alias needs it", BOOLEAN
    ),
    (registry.Models, "GET"): Operation("List the models", ModelSerializer(many=True)),
    (registry.OneModel, "GET"): Operation("Describe a model", ModelSerializer),
    (registry.OneModel, "PATCH"): Operation(
        "Change a model's description or settings", ModelSerializer
    ),
    (registry.OneModel, "DELETE"): deletion("Delete a model"),
    (versions.Versions, "GET"): Operation("List a model's versions", VersionSerializer(many=True)),
    (versions.AllVersions, "GET"): Operation(
        "Search the versions of all models", VersionSerializer(many=True)
    ),
    (versions.VersionFiles, "GET"): Operation(
        "Download a version's files, as a tar", BYTES, reply_types=(tars.MEDIA_TYPE,)
    ),
    (changes.Changes, "GET"): Operation(
        "List the changes, the newest first and by default 100", array(replies.CHANGE)
    ),
    (versions.OneVersion, "GET"): Operation("Describe a version", VersionSerializer),
    (versions.OneVersion, "PUT"): Operation(
        "Upload and serve an .onnx file, a zip or tar of its folder, or a pipeline's definition",
        VersionSerializer,
        statuses=(200, 201),
        raw_bodies=(BINARY, JSON),
        raw_json=DEFINITION.schema(),
    ),
    (versions.OneVersion, "PATCH"): Operation(
        "Change a version's notes. With `manage`, change its preset or state its settings",
        VersionSerializer,
    ),
    (versions.OneVersion, "DELETE"): deletion("Delete a version and its files"),
    (aliases.Aliases, "GET"): Operation("List a model's aliases", array(replies.ALIAS)),
    (aliases.OneAlias, "GET"): Operation(
        "Describe an alias, and how its shadow is doing", replies.ALIAS
    ),
    (aliases.OneAlias, "PUT"): Operation(
        "Move an alias. 409, with the differences, if a check fails", replies.ALIAS
    ),
    (aliases.OneAlias, "DELETE"): Operation("Delete an alias", statuses=(204,)),
    (aliases.DryRun, "POST"): Operation("Run a move's checks, and move nothing", replies.DRY_RUN),
    (aliases.Rollback, "POST"): Operation(
        "Move an alias back to its previous version", replies.ALIAS
    ),
    (examples.Examples, "GET"): Operation("List a model's examples", array(replies.EXAMPLE)),
    (examples.OneExample, "GET"): Operation("An example, with its values", replies.EXAMPLE),
    (examples.OneExample, "PUT"): Operation(
        "Add or replace an example", replies.EXAMPLE, (200, 201)
    ),
    (examples.OneExample, "DELETE"): Operation("Delete an example", statuses=(204,)),
    (examples.Compare, "POST"): Operation(
        "Compare two versions or presets on the examples", replies.COMPARISON
    ),
    (optimisations.Optimisations, "GET"): Operation(
        "List a model's optimisations, the newest first", array(replies.OPTIMISATION)
    ),
    (optimisations.Optimisations, "POST"): Operation(
        "Start looking for a faster form of a version, in the background",
        replies.OPTIMISATION,
        (202,),
        raw_bodies=(MULTIPART,),
        form=record(
            {"file": array(BYTES) | {"description": "Photos, and .txt, .json or .jsonl files."}},
            **{name: each.schema() for name, each in optimisations.FORM_FIELDS.fields.items()},
        ),
    ),
    (optimisations.OneOptimisation, "GET"): Operation(
        "An optimisation's progress, and each trial's speed and accuracy", replies.OPTIMISATION
    ),
    (optimisations.OneOptimisation, "DELETE"): Operation(
        "Stop an optimisation, and delete its results", statuses=(204,)
    ),
    (optimisations.Cancel, "POST"): Operation(
        "Stop an optimisation, and keep its results. 409 if it has ended", replies.OPTIMISATION
    ),
    (optimisations.Save, "POST"): Operation(
        "Add a trial as a new version, by default under the next number", VersionSerializer, (201,)
    ),
    (metrics.Prometheus, "GET"): Operation(
        "This host's figures, for Prometheus", STRING, reply_types=(PLAIN_TEXT,)
    ),
    (presets.Presets, "GET"): Operation("List the presets", array(replies.PRESET)),
    (presets.Presets, "POST"): Operation("Create a preset", replies.PRESET, (201,)),
    (presets.OnePreset, "GET"): Operation("Describe a preset", replies.PRESET),
    (presets.OnePreset, "PUT"): Operation(
        "Create or replace a preset, and reload its sessions",
        replies.PRESET,
        (200, 201),
    ),
    (presets.OnePreset, "PATCH"): Operation(
        "Change some of a preset's fields; null unsets one", replies.PRESET
    ),
    (presets.OnePreset, "DELETE"): deletion("Delete a preset"),
    (keys.Keys, "GET"): Operation(
        "List the keys that may do no more than the caller's", array(replies.KEY)
    ),
    (keys.Keys, "POST"): Operation(
        "Create a key. Only this reply has its secret", replies.NEW_KEY, (201,)
    ),
    (keys.OneKey, "GET"): Operation("Describe a key", replies.KEY),
    (keys.OneKey, "PATCH"): Operation(
        "Change some of a key's fields; null removes a limit", replies.KEY
    ),
    (keys.OneKey, "DELETE"): Operation("Revoke a key", statuses=(204,)),
    (v2.Live, "GET"): Operation("Whether the server answers", record({"live": BOOLEAN})),
    (v2.Ready, "GET"): Operation("Whether the server is ready", record({"ready": BOOLEAN})),
    (v2.ServerMetadata, "GET"): Operation("Describe the server", replies.V2_SERVER),
    (v2.ModelMetadata, "GET"): Operation("Describe a model", replies.V2_METADATA),
    (v2.ModelReady, "GET"): Operation(
        "Whether a model is ready", record({"name": STRING, "ready": BOOLEAN})
    ),
    (v2.ModelConfig, "GET"): Operation(
        "Describe a model as Triton's config would", replies.V2_CONFIG
    ),
    (v2.ModelStatistics, "GET"): Operation("A model's counters", replies.V2_STATISTICS),
    (v2.AllStatistics, "GET"): Operation("Every model's counters", replies.V2_STATISTICS),
    (v2.Infer, "POST"): Operation(
        "Run a model",
        replies.V2_REPLY,
        reply_types=(JSON, BINARY),
        raw_bodies=(BINARY,),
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
        "List the versions that are, or could be, served", replies.V2_INDEX
    ),
    (repository.Load, "POST"): Operation("Load or reload a model", record({})),
    (repository.Unload, "POST"): Operation("Stop serving a model", record({})),
}
