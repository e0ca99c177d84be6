"""A model's examples, and comparisons on them."""

import json
from typing import Any

import orjson

from inference.api.http.messages import ApiRequest, Reply, json_reply, no_content, read_fields
from inference.api.http.views import MANAGE, UPLOAD, ApiView
from inference.codecs.json.plain import parse_strict_object
from inference.errors import BadRequest
from inference.operations import examples
from inference.operations.checks.evaluating import compare_versions
from inference.operations.lookups import default_version, get_model, get_preset, get_version
from inference.schema.option_kinds import Group, ListOf, Text, refusal
from models_app.models import DEFAULT_TOLERANCE, Check, Example

_SIDE = {"version": Text("By default `production`."), "preset": Text("By default, its own.")}
SIDES = Group(fields={side: Group(fields=_SIDE) for side in "ab"})
SETTINGS = Group(
    fields={"version": Text(), "check": examples.RULE, "tolerance": examples.TOLERANCE}
)


def _summary(example: Example) -> dict[str, Any]:
    return {"name": example.name, "check": example.rule, "tolerance": example.tolerance}


class Examples(ApiView):
    def get(self, request: ApiRequest, model: str) -> Reply:
        return json_reply(
            [_summary(each) for each in get_model(model).examples.defer("inputs", "outputs")]
        )


class OneExample(ApiView):
    scopes = {"GET": UPLOAD, "HEAD": UPLOAD, "PUT": MANAGE}  # It holds a user's real values.

    def get(self, request: ApiRequest, model: str, example: str) -> Reply:
        found = examples.get_example(model, example)
        values = {
            "inputs": orjson.Fragment(found.inputs),
            "outputs": orjson.Fragment(found.outputs),
        }
        return json_reply(_summary(found) | values)

    def put(self, request: ApiRequest, model: str, example: str) -> Reply:
        text = request.body()
        body = parse_strict_object(text)
        if json.dumps(body).count("Infinity") > text.count(b"Infinity"):
            raise BadRequest("the body has a number beyond 1.8e308")
        inputs, outputs = body.pop("inputs", None), body.pop("outputs", None)
        if not isinstance(inputs, dict | list):
            raise refusal("inputs", "an object, or an array of rows", inputs)
        if isinstance(outputs, dict):
            outputs = json.dumps(outputs)
        elif outputs is not None:
            outputs = ListOf(longest=1000).clean(outputs, "outputs")
        given = SETTINGS.clean(body, "the body")
        version = (
            get_version(model, given["version"]) if "version" in given else default_version(model)
        )
        rule = given.get("check", Check.TOLERANCE if "tolerance" in given else None)
        tolerance = given.get("tolerance", DEFAULT_TOLERANCE)
        saved, is_new = examples.save_example(
            request.user, version, example, json.dumps(inputs), outputs, rule, tolerance
        )
        return json_reply(_summary(saved), 201 if is_new else 200)

    def delete(self, request: ApiRequest, model: str, example: str) -> Reply:
        examples.delete_example(request.user, model, example)
        return no_content()


class Compare(ApiView):
    scopes = {"POST": UPLOAD}

    def post(self, request: ApiRequest, model: str) -> Reply:
        given = read_fields(request, SIDES)
        sides = [
            (
                get_version(model, side["version"])
                if "version" in side
                else default_version(model),
                get_preset(side["preset"]) if "preset" in side else None,
            )
            for side in (given.get("a", {}), given.get("b", {}))
        ]
        return json_reply(compare_versions(request.user, sides))
