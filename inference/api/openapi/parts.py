"""JSON Schemas of the bodies that no serializer describes."""

from typing import Any

from inference.operations.examples import RULE, TOLERANCE
from inference.operations.versions import MODEL_SETTINGS
from inference.schema.element_types import ELEMENT_TYPES
from inference.schema.options import PRESET_OPTIONS, REQUEST_OPTIONS
from inference.tasks.text.embeddings import REQUEST as EMBEDDING_REQUEST
from models_app.models import LONGEST_NAME, NAME

Schema = dict[str, Any]

STRING: Schema = {"type": "string"}
INTEGER: Schema = {"type": "integer"}
BOOLEAN: Schema = {"type": "boolean"}
BYTES: Schema = {"type": "string", "format": "binary"}
ANYTHING: Schema = {"nullable": True}
A_NAME: Schema = {"type": "string", "pattern": f"^{NAME}$", "maxLength": LONGEST_NAME}


def array(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def table(values: Schema) -> Schema:
    return {"type": "object", "additionalProperties": values}


def record(required: dict[str, Schema], **optional: Schema) -> Schema:
    schema: Schema = {"type": "object", "properties": {**required, **optional}}
    return schema | ({"required": list(required)} if required else {})


ERROR = record({"error": STRING, "error_type": STRING})
OPENAI_ERROR = record({"error": record({"message": STRING, "type": STRING}), "error_type": STRING})
TENSORS = table(ANYTHING) | {
    "description": "A nested array for each name. NaN and the infinities are the strings "
    '"NaN", "Infinity" and "-Infinity".',
    "example": {"x": [[1, 2, 3, 4]]},
}
TENSORS_OR_ROWS = {"oneOf": [TENSORS, array(table(ANYTHING))], "example": TENSORS["example"]}
TEXTS = EMBEDDING_REQUEST.schema() | {
    "required": ["model", "input"],
    "example": {"model": "minilm", "input": ["A sentence to embed."]},
}
_VECTOR = {"oneOf": [array({"type": "number"}), STRING]}
EMBEDDINGS = record(
    {
        "object": STRING,
        "data": array(record({"object": STRING, "index": INTEGER, "embedding": _VECTOR})),
        "model": STRING,
        "usage": record({"prompt_tokens": INTEGER, "total_tokens": INTEGER}),
    }
)
TEXT_MODEL = record({"id": STRING, "object": STRING, "created": INTEGER, "owned_by": STRING})
CREATE = record({"model": A_NAME, "version": STRING}, option=REQUEST_OPTIONS.schema())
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
PRESET_FIELDS = {"description": STRING, **PRESET_OPTIONS.schema()["properties"]}
PRESET = record({"name": A_NAME}, **PRESET_FIELDS)
PRESET_CHANGE = record({}, **PRESET_FIELDS)

NUMBER: Schema = {"type": "number", "nullable": True}
MODEL_CHANGE = record(
    {}, description=STRING, **{name: each.schema() for name, each in MODEL_SETTINGS.items()}
)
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
    {"name": STRING, "check": RULE.schema(), "tolerance": NUMBER}, inputs=TENSORS, outputs=TENSORS
)
NEW_EXAMPLE = record(
    {"inputs": TENSORS_OR_ROWS},
    outputs={
        "oneOf": [TENSORS, array(STRING)],
        "description": "The right values, or the outputs (by default, all) to take from `version`.",
    },
    version=STRING | {"description": "By default, the model's default version."},
    check=RULE.schema(),
    tolerance=TOLERANCE.schema(),
)
_SIDE_BY_SIDE = {**_FIGURES, "a_ms": NUMBER, "b_ms": NUMBER}
_COMPARED = record({"example": STRING, **_SIDE_BY_SIDE, "error": STRING | {"nullable": True}})
COMPARISON = record({**_SIDE_BY_SIDE, "failed": INTEGER, "examples": array(_COMPARED)})

DATATYPE = STRING | {"enum": [each.v2_name for each in ELEMENT_TYPES if each.v2_name]}
V2_TENSOR = {"name": STRING, "datatype": DATATYPE, "shape": array(INTEGER)}
V2_DATA = record(V2_TENSOR, data=array(ANYTHING), parameters=record({}, binary_data_size=INTEGER))
V2_REQUEST = record(
    {"inputs": array(V2_DATA)},
    id=STRING,
    outputs=array(
        record({"name": STRING}, parameters=record({}, binary_data=BOOLEAN, classification=INTEGER))
    ),
    parameters=record(
        {}, binary_data_output=BOOLEAN, timeout=INTEGER | {"description": "Microseconds."}
    ),
) | {
    "example": {
        "inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 4], "data": [1, 2, 3, 4]}]
    }
}
V2_REPLY = record(
    {"model_name": STRING, "model_version": STRING, "outputs": array(V2_DATA)}, id=STRING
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
V2_LOAD = record(
    {},
    parameters=table(STRING)
    | {
        "description": "`config` is JSON in a string. Each `file:VERSION/NAME` is a file in base64."
    },
)
