"""One use of each feature that no other test of a real server has.

Their rules are tested in one process, in tests/api and tests/operations.
"""

import numpy as np
from onnx import TensorProto

from tests.support import images, models, text
from tests.support.clients import EXECUTE, LIST, Api, Tcp, ok, refused
from tests.support.protocols import PROTOCOLS, call
from tests.support.registry import Model


def test_numbers_strings_and_rows_over_every_protocol(api, tcp):
    for element, values in (
        (TensorProto.INT64, np.array([-(2**63), 2**63 - 1])),
        (TensorProto.STRING, np.array(["žluť", "a\0b"], object)),
    ):
        name = api.serve(models.identity(element))
        for protocol in PROTOCOLS:
            (found,) = call(protocol, api, tcp, name, {"x": values}).values()
            assert list(found) == list(values)
    name, rows = api.serve(models.times(2)), [{"x": 1}, {"x": None}]
    assert ok(api.run(name, rows)) == {"y": [2, "NaN"]}
    assert tcp.call(EXECUTE, model=name, version="1", data=rows)[1] == {"y": [2, "NaN"]}


def test_a_key_from_the_command_has_its_scope_and_its_models(server, api):
    name, other = api.serve(models.times(2)), api.serve(models.times(2))
    key = server.command("key", "ci", "--scope", "upload", "--model", name).stdout.strip()
    with Api(server.url, key) as limited, Tcp(server.port("tcp"), key) as tcp:
        ok(limited.upload(name, models.times(3), "2"), 201)
        refused(limited.delete(f"/api/sessions/{name}/2"), 403)
        refused(limited.run(other, {"x": [1]}), 403)
        assert {each["model"] for each in tcp.call(LIST)[1]} == {name}
    with Api(server.url) as stranger, Tcp(server.port("tcp")) as tcp:
        refused(stranger.run(name, {"x": [1]}), 401)
        assert tcp.call(LIST)[1]["error_type"] == "unauthorized_error"


def test_a_signature_check_a_split_and_retention(api):
    model = Model(api, models.times(1), models.times(2, [3]), models.times(3))
    refused(model.move("2"), 409, "'signature'")
    ok(model.move("1", split={"version": "3", "percent": 50}))
    with api.fresh() as fresh:
        replies = [ok(fresh.run(model.name, {"x": [1]}, "production")) for _ in range(40)]
    assert {reply["y"][0] for reply in replies} == {1, 3}
    assert ok(api.patch(model.url, json={"keep_versions": 1}))["versions"] == ["1", "3"]


def test_a_form_of_images(api):
    name = images.serve(api, models.mean_colour(), labels_txt="red\ngreen\nblue")
    predictions = ok(images.send(api, name, images.BLUE, images.RED, top=1))["predictions"]
    assert [best["label"] for (best,) in predictions] == ["blue", "red"]


def test_a_file_that_the_load_check_s_child_refuses(server, api):
    for content, reason in (
        (models.times(2)[:40], "truncated"),
        (models.zipped(models.with_external_data(2) | {"model.onnx.data": b"1"}), "cannot load"),
    ):
        assert str(server.data) not in refused(api.upload("broken", content), 400, reason)
    name = text.words(api, models.sentence_files(), {"tokenizer.json": b"{}"})
    refused(text.embed(api, name, "a"), 400, "tokenizer.json: it cannot be read")


def test_request_ids_once_a_model_is_answered_inline(api):
    url, seen = f"/api/sessions/{api.serve(models.times(2))}/1", set()
    for number in range(20):
        seen.add(api.post(url, json={"x": [1]}).headers["X-Request-Id"])
        given = {"X-Request-Id": f"trace-{number}"}
        reply = api.post(url, json={"x": [1]}, headers=given)
        assert reply.headers["X-Request-Id"] == f"trace-{number}"
    assert len(seen) == 20
    reply = api.post(url, json={"x": [1]}, headers={"X-Request-Id": "two words"})
    assert reply.headers["X-Request-Id"] != "two words"
