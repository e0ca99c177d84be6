"""The JSON Schemas of the replies that no serializer describes."""

from dataclasses import fields

from inference.api.management.keys import KEY_CHANGE
from inference.api.management.presets import NEW_PRESET
from inference.codecs.sessions import TENSORS_OR_ROWS
from inference.codecs.v2.request import DATATYPE, INPUT
from inference.operations.examples import RULE
from inference.schema.option_kinds import Schema
from inference.schema.options import PRESET_OPTIONS, REQUEST_OPTIONS
from inference.tuning.trials import FORMS, ORIGINAL, Figures
from models_app.models import JobState

STRING: Schema = {"type": "string"}
INTEGER: Schema = {"type": "integer"}
BOOLEAN: Schema = {"type": "boolean"}
BYTES: Schema = {"type": "string", "format": "binary"}
ANYTHING: Schema = {"nullable": True}


def array(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def table(values: Schema) -> Schema:
    return {"type": "object", "additionalProperties": values}


def record(required: dict[str, Schema], **optional: Schema) -> Schema:
    schema: Schema = {"type": "object", "properties": {**required, **optional}}
    return schema | ({"required": list(required)} if required else {})


ERROR = record({"error": STRING, "error_type": STRING})
OPENAI_ERROR = record({"error": record({"message": STRING, "type": STRING}), "error_type": STRING})
_VECTOR: Schema = {"oneOf": [array({"type": "number"}), STRING]}
EMBEDDINGS = record(
    {
        "object": STRING,
        "data": array(record({"object": STRING, "index": INTEGER, "embedding": _VECTOR})),
        "model": STRING,
        "usage": record({"prompt_tokens": INTEGER, "total_tokens": INTEGER}),
    }
)
TASK_REPLY: Schema = {
    "description": "Embeddings, scores, labels, ranks, entities or boxes, as the task gives them."
}
RANKING = record(
    {
        "id": STRING,
        "model": STRING,
        "results": array(
            record(
                {"index": INTEGER, "relevance_score": {"type": "number"}}, document=table(STRING)
            )
        ),
        "usage": record({"total_tokens": INTEGER}),
        "meta": record(
            {
                "api_version": record({"version": STRING}),
                "tokens": record({"input_tokens": INTEGER}),
            }
        ),
    }
)
TEI_OPENAI_ERROR = record(
    {"message": STRING, "code": INTEGER, "type": STRING, "error_type": STRING}
)
_SCORE: Schema = {"type": "number"}
SCORES = array(_SCORE)
RANKS = array(record({"index": INTEGER, "score": _SCORE}, text=STRING))
_LABELS = array(record({"label": STRING, "score": _SCORE}))
PREDICTIONS: Schema = {"anyOf": [_LABELS, array(_LABELS)]}
_OFFSET = INTEGER | {"nullable": True}
TOKEN = record(
    {"id": INTEGER, "text": STRING, "special": BOOLEAN, "start": _OFFSET, "stop": _OFFSET}
)
_CLASSES = record({"id2label": table(STRING), "label2id": table(INTEGER)})
TEI_INFO = record(
    {
        **dict.fromkeys(("model_id", "model_sha", "model_dtype", "served_model_name"), STRING),
        "model_type": record(
            {}, embedding=record({"pooling": STRING}), classifier=_CLASSES, reranker=_CLASSES
        ),
        "max_concurrent_requests": INTEGER,
        "max_input_length": INTEGER,
        "max_batch_tokens": INTEGER,
        "max_batch_requests": INTEGER | {"nullable": True},
        "max_client_batch_size": INTEGER,
        "auto_truncate": BOOLEAN,
        "tokenization_workers": INTEGER,
        "version": STRING,
        **dict.fromkeys(("sha", "docker_label"), STRING | {"nullable": True}),
    }
)
_TEXT_MODEL = {"id": STRING, "object": STRING, "created": INTEGER, "owned_by": STRING}
TEXT_MODEL = record(_TEXT_MODEL)
SESSION = record(
    {
        "model": STRING,
        "version": STRING,
        "created_at": INTEGER,
        "last_executed_at": INTEGER,
        "execution_count": INTEGER,
        "inputs": table(STRING),
        "outputs": table(STRING),
        "option": REQUEST_OPTIONS.schema(),
        "optional_inputs": table(STRING),
        "preset": STRING | {"nullable": True},
        "device": STRING,
        "digest": STRING,
    }
)
PRESET = NEW_PRESET.schema()
_TIME: Schema = {"type": "string", "format": "date-time"}
_KEY = {
    "prefix": STRING,
    **{name: option.schema() for name, option in KEY_CHANGE.fields.items()},
    "created_at": _TIME,
    "last_used_at": _TIME | {"nullable": True},
    "revoked_at": _TIME | {"nullable": True},
}
KEY = record(_KEY)
NEW_KEY = record({**_KEY, "key": STRING})

NUMBER: Schema = {"type": "number", "nullable": True}
_FIGURES = {
    "largest_difference": ANYTHING | {"description": 'A number, or "Infinity" if shapes differ.'},
    "labels_agree_percent": NUMBER,
}
_SHARE = {"version": STRING, "percent": NUMBER}
_SHADOW_RESULTS = record(
    {
        "compared": INTEGER,
        "dropped": INTEGER,
        "failed": INTEGER,
        **_FIGURES,
        "main_ms": NUMBER,
        "shadow_ms": NUMBER,
    }
)
ALIAS = record(
    {
        "model": STRING,
        "alias": STRING,
        "version": STRING,
        "previous": STRING | {"nullable": True},
        "split": record(_SHARE) | {"nullable": True},
        "shadow": record({**_SHARE, "results": _SHADOW_RESULTS}) | {"nullable": True},
    }
)
_FINDING = record(
    {
        "check": STRING,
        "version": STRING,
        "passed": BOOLEAN,
        "summary": STRING,
        "differences": array(STRING),
    }
)
DRY_RUN = record({"allowed": BOOLEAN, "checks": array(_FINDING)})
EXAMPLE = record(
    {"name": STRING, "check": RULE.schema(), "tolerance": NUMBER},
    task=STRING | {"description": "An example of tensors has none."},
    inputs=ANYTHING | {"description": "Tensors, or the task's inputs."},
    parameters={"type": "object"},
    outputs=ANYTHING | {"description": "Tensors, or the task's reply."},
)
_SIDE_BY_SIDE = {**_FIGURES, "a_ms": NUMBER, "b_ms": NUMBER}
_COMPARED = record({"example": STRING, **_SIDE_BY_SIDE, "error": STRING | {"nullable": True}})
_NOTES = record(
    {"version": STRING, "description": STRING, "tags": table(STRING), "metrics": table(_SCORE)}
)
COMPARISON = record(
    {**_SIDE_BY_SIDE, "failed": INTEGER, "examples": array(_COMPARED), "a": _NOTES, "b": _NOTES}
)
CHANGE = record(
    {
        "id": INTEGER,
        "at": _TIME,
        **dict.fromkeys(("actor", "action", "target"), STRING),
        **dict.fromkeys(("before", "after"), ANYTHING),
    }
)
_TRIAL = record(
    {
        "trial": INTEGER,
        "form": STRING | {"enum": [ORIGINAL, *FORMS]},
        "settings": STRING,
        "changes": PRESET_OPTIONS.schema(),
        "lossy": BOOLEAN,
        "figures": record({each.name: NUMBER for each in fields(Figures)}) | {"nullable": True},
        "skipped": STRING | {"nullable": True},
    }
)
OPTIMISATION = record(
    {
        "id": INTEGER,
        "model": STRING,
        "version": STRING,
        "state": STRING | {"enum": JobState.values},
        "step": STRING | {"nullable": True},
        "error": STRING | {"nullable": True},
        "trials_done": INTEGER,
        "concurrency": INTEGER,
        "seconds": NUMBER,
        "calibration_inputs": INTEGER,
        "measured_inputs": INTEGER,
        "trials": array(_TRIAL),
        "created_at": _TIME,
        "finished_at": _TIME | {"nullable": True},
    }
)

V1_STATUSES = {
    "model_version_status": array(
        record({"version": STRING, "state": STRING, "status": table(STRING)})
    )
}
V1_MODEL = record({**_TEXT_MODEL, "name": STRING, "ready": BOOLEAN, **V1_STATUSES})
V1_METADATA = record({"model_spec": table(STRING), "metadata": {"type": "object"}})
V1_REPLY = record({}, predictions={"nullable": True}, outputs={"nullable": True})
V2_TENSOR = {"name": STRING, "datatype": DATATYPE.schema(), "shape": array(INTEGER)}
V2_REPLY = record(
    {"model_name": STRING, "model_version": STRING, "outputs": array(INPUT.schema())}, id=STRING
)
V2_SERVER = record({"name": STRING, "version": STRING, "extensions": array(STRING)})
V2_METADATA = record(
    {
        "name": STRING,
        "versions": array(STRING),
        "platform": STRING,
        "inputs": array(record(V2_TENSOR)),
        "outputs": array(record(V2_TENSOR)),
    }
)
_CONFIG_TENSORS = array(record({"name": STRING, "data_type": STRING, "dims": array(INTEGER)}))
V2_CONFIG = record(
    {
        "name": STRING,
        "platform": STRING,
        "backend": STRING,
        "max_batch_size": INTEGER,
        "input": _CONFIG_TENSORS,
        "output": _CONFIG_TENSORS,
    }
)
_MODEL_STATISTICS = record(
    {
        "name": STRING,
        "version": STRING,
        "last_inference": INTEGER,
        "inference_count": INTEGER,
        "execution_count": INTEGER,
        "inference_stats": table(record({"count": INTEGER, "ns": INTEGER})),
    }
)
V2_STATISTICS = record({"model_stats": array(_MODEL_STATISTICS)})
V2_INDEX = array(record({"name": STRING, "version": STRING, "state": STRING, "reason": STRING}))
MLFLOW_PREDICTIONS = record({"predictions": TENSORS_OR_ROWS})
MLFLOW_ERROR = record({"error_code": STRING, "message": STRING})
ROW_INPUTS = record(
    dict.fromkeys(("model", "version", "digest", "revision"), STRING)
    | {"columns": table(STRING), "takes_texts": BOOLEAN, "independent_rows": BOOLEAN}
)
