"""A model's examples, and comparisons on them."""

import json

import orjson

from inference.api.http.conditions import ConditionalView
from inference.api.http.messages import ApiRequest, Reply, json_reply, no_content
from inference.api.http.views import MANAGE, UPLOAD, ApiView
from inference.codecs.json.plain import parse_strict_object
from inference.codecs.sessions import TENSORS, TENSORS_OR_ROWS
from inference.errors import BadRequest
from inference.operations import examples
from inference.operations.checks.comparing import compare_versions
from inference.operations.checks.evaluating import target_of
from inference.operations.lookups import get_model, get_preset, version_or_default
from inference.schema.option_kinds import AnyJson, Body, Choice, Flag, Group, ListOf, Text
from inference.tasks.stored_requests import StoredRequest
from inference.tasks.table import TASKS
from models_app.models import DEFAULT_TOLERANCE, Check, Example

_SIDE = {"version": Text("By default `production`."), "preset": Text("By default, its own.")}
SIDES = Body(
    fields={
        **{side: Group(fields=_SIDE) for side in "ab"},
        "allow_no_examples": Flag("Give the notes alone if the model has no examples, and no 409."),
    },
    example={"a": {"version": "1"}, "b": {"version": "2"}},
    may_be_empty=True,
)
OUTPUT_NAMES = ListOf(longest=1000)
NEW_EXAMPLE = Body(
    fields={
        "inputs": AnyJson(
            "Tensors or rows, or else the inputs of the version's task. An image is in base64.",
            {"anyOf": [TENSORS_OR_ROWS, {"description": "As at /models/{model}."}]},
        ),
        "parameters": AnyJson("The task's parameters.", {"type": "object"}),
        "task": Choice("For a version with several. By default, its first.", tuple(TASKS)),
        "outputs": AnyJson(
            "The right answer, by default `version`'s. For tensors, it may be a list of the "
            "outputs to take from `version`.",
            {"anyOf": [TENSORS, OUTPUT_NAMES.schema(), {"description": "A task's reply."}]},
        ),
        "version": Text("By default, the model's default version."),
        "check": examples.RULE,
        "tolerance": examples.TOLERANCE,
    },
    required=("inputs",),
    example={"inputs": {"x": [[1, 2, 3, 4]]}},
)


def _summary(example: Example) -> dict[str, object]:
    summary = {"name": example.name, "check": example.rule, "tolerance": example.tolerance}
    return summary | {"task": example.task} if example.task else summary


class Examples(ApiView):
    def get(self, request: ApiRequest, model: str) -> Reply:
        return json_reply(
            [_summary(each) for each in get_model(model).examples.defer("inputs", "outputs")]
        )


class OneExample(ConditionalView):
    scopes = {"GET": UPLOAD, "HEAD": UPLOAD, "PUT": MANAGE}  # It holds a user's real values.
    bodies = {"PUT": NEW_EXAMPLE}

    def find(self) -> Example:
        return examples.get_example(self.kwargs["model"], self.kwargs["example"])

    def get(self, request: ApiRequest, model: str, example: str) -> Reply:
        found = examples.get_example(model, example)
        call = json.loads(found.inputs) if found.task else {"inputs": orjson.Fragment(found.inputs)}
        return json_reply({**_summary(found), **call, "outputs": orjson.Fragment(found.outputs)})

    def put(self, request: ApiRequest, model: str, example: str) -> Reply:
        text = request.body()
        given = NEW_EXAMPLE.clean(parse_strict_object(text), "the body")
        if json.dumps(given).count("Infinity") > text.count(b"Infinity"):
            raise BadRequest("the body has a number beyond 1.8e308")
        version = version_or_default(model, given.get("version"))
        inputs, parameters, outputs = map(given.get, ("inputs", "parameters", "outputs"))
        if "task" in given:
            task = TASKS[given["task"]]
            stored = StoredRequest.for_task(task, inputs, given.get("parameters", {}))
        else:
            stored = StoredRequest.recognise(target_of(version), inputs, parameters)
        if outputs is not None:
            is_values = stored.task or isinstance(outputs, dict)
            outputs = json.dumps(outputs) if is_values else OUTPUT_NAMES.clean(outputs, "outputs")
        rule = given.get("check", Check.TOLERANCE if "tolerance" in given else None)
        tolerance = given.get("tolerance", DEFAULT_TOLERANCE)
        saved, is_new = examples.save_example(
            request.user, version, example, stored, outputs, rule, tolerance
        )
        return json_reply(_summary(saved), 201 if is_new else 200)

    def delete(self, request: ApiRequest, model: str, example: str) -> Reply:
        examples.delete_example(request.user, model, example)
        return no_content()


class Compare(ApiView):
    scopes = {"POST": UPLOAD}
    bodies = {"POST": SIDES}

    def post(self, request: ApiRequest, model: str) -> Reply:
        given = self.body()
        sides = []
        for side in (given.get("a", {}), given.get("b", {})):
            preset = get_preset(side["preset"]) if "preset" in side else None
            sides.append((version_or_default(model, side.get("version")), preset))
        allows_none = given.get("allow_no_examples", False)
        return json_reply(compare_versions(request.user, sides, allows_none))
