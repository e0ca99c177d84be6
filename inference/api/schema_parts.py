"""JSON Schemas of the bodies that no serializer describes."""

from typing import Any

from inference.engine.element_types import ELEMENT_TYPES
from inference.engine.options import PRESET_OPTIONS, REQUEST_OPTIONS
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
TENSORS = table(ANYTHING) | {
    "description": "A nested array for each name. NaN and the infinities are the strings "
    '"NaN", "Infinity" and "-Infinity".',
    "example": {"x": [[1, 2, 3, 4]]},
}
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
