"""Describes an inference request, for the OpenAPI file and for telling which names have an effect.

The decoder checks the values itself, as it must not make a Python object of each.
"""

from inference.schema.element_types import ELEMENT_TYPES
from inference.schema.option_kinds import AnyJson, Body, Choice, Flag, Group, ListOf, String, Whole

DATATYPE = Choice(choices=tuple(each.v2_name for each in ELEMENT_TYPES if each.v2_name))
_COUNT = 2**64 - 1
_MANY = 2**31

INPUT_PARAMETERS = Group(
    fields={"binary_data_size": Whole("Its bytes after the JSON, in place of `data`.", 0, _COUNT)},
    takes_others=True,
)
INPUT = Group(
    fields={
        "name": String(),
        "datatype": DATATYPE,
        "shape": ListOf(item=Whole(highest=_COUNT), longest=32),
        "data": AnyJson(
            "The values, flat or nested.", {"type": "array", "items": {"nullable": True}}
        ),
        "parameters": INPUT_PARAMETERS,
    },
    required=("name", "datatype", "shape"),
    takes_others=True,
)
OUTPUT_PARAMETERS = Group(
    fields={
        "binary_data": Flag("Send it after the JSON, as bytes."),
        "classification": Whole("Send only so many of its top classes.", 0, _COUNT),
    },
    takes_others=True,
)
OUTPUT = Group(
    fields={"name": String(), "parameters": OUTPUT_PARAMETERS},
    required=("name",),
    takes_others=True,
)
PARAMETERS = Group(
    fields={
        "binary_data_output": Flag("Send every output as bytes."),
        "priority": Whole("Its place among the same key's requests; 1 is the first.", 0, _COUNT),
        "timeout": Whole("In microseconds.", 0, _COUNT),
    },
    takes_others=True,
)
REQUEST = Body(
    fields={
        "id": String("The reply repeats it."),
        "inputs": ListOf(item=INPUT, longest=_MANY),
        "outputs": ListOf("By default, all.", OUTPUT, _MANY),
        "parameters": PARAMETERS,
    },
    required=("inputs",),
    takes_others=True,
    example={"inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 4], "data": [1, 2, 3, 4]}]},
)
