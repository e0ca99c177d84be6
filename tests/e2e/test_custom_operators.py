from tests.support import models
from tests.support.clients import new_name, ok, refused
from tests.support.models import STRING, build, node, tensor


def test_a_custom_operator_needs_its_library(server, api, custom_ops):
    replace = node("StringRegexReplace", "x pattern with", "y", domain="ai.onnx.contrib")
    constants = {"pattern": ["a+"], "with": ["-"]}
    content = build(
        [replace],
        [tensor("x", element=STRING)],
        [tensor("y", element=STRING)],
        17,
        ["ai.onnx.contrib"],
        **constants,
    )
    name = new_name()
    refused(api.upload(name, content), 400, "StringRegexReplace", "`extensions`")
    ok(api.upload(name, content, preset=api.preset(extensions=[custom_ops])), 201)
    assert ok(api.run(name, {"x": ["baab"]})) == {"y": ["b-b"]}

    models.write(server.models, {f"{name}/2.onnx": content})
    path = str(server.extensions / custom_ops)
    assert ok(api.create(name, "2", extensions=[path], ortextensions_path=path))["option"][
        "extensions"
    ] == [path]
    assert ok(api.run(name, {"x": ["ca"]}, "2")) == {"y": ["c-"]}
