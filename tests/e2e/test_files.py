"""What users upload, as they really have it."""

import json
import locale
import pickle

import onnx
import pytest

from tests.adapters.test_weights import POINTER
from tests.support import models
from tests.support.clients import new_name, ok, refused
from tests.support.models import STRING, build, node, tarred, tensor, with_external_data, zipped

DOUBLER = models.times(2)


def with_ir_version(number):
    model = onnx.load_from_string(DOUBLER)
    model.ir_version = number
    return model.SerializeToString()


def reading_outside():
    model = onnx.load_from_string(with_external_data(2)["model.onnx"])
    model.graph.initializer[0].external_data[0].value = "../../secret-key"
    return model.SerializeToString()


def test_the_digest_covers_the_weights_and_not_the_packing(api):
    name = new_name()
    first = ok(api.upload(name, zipped(with_external_data(2))), 201)
    second = ok(api.upload(name, tarred(with_external_data(3)), "2"), 201)
    assert first["digest"] != second["digest"]
    assert [ok(api.run(name, {"x": [1, 1]}, label))["y"] for label in "12"] == [[2, 2], [3, 3]]

    wrapped = {f"export/{path}": content for path, content in with_external_data(2).items()}
    junk = {"__MACOSX/export/._model.onnx": b"junk", "export/.DS_Store": b"junk"}
    for again in (
        zipped(wrapped | junk, (2024, 5, 6, 7, 8, 10)),
        tarred({f"./{path}": each for path, each in wrapped.items()}),
    ):
        assert ok(api.upload(name, again))["digest"] == first["digest"]
    refused(api.upload(name, zipped(with_external_data(3))), 409, "never changes")


@pytest.mark.parametrize(
    "files",
    [
        {"model.onnx": DOUBLER, "model_int8.onnx": models.times(3)},
        {
            "repo/onnx/model.onnx": DOUBLER,
            "repo/onnx/other.onnx": b"",
            "repo/tokenizer.json": b"{}",
        },
        {"model.onnx": DOUBLER, "pytorch_model.bin": POINTER, "model_int8.onnx": POINTER},
        {"fetched.onnx": DOUBLER, "left.onnx": POINTER},
        {"Export\\Žluť.ONNX": DOUBLER, "Export\\notes.txt": b""},
    ],
)
def test_the_model_is_found_in_an_archive(api, files):
    assert ok(api.run(api.serve(zipped(files)), {"x": [1]})) == {"y": [2]}


BAD_FILES = {
    "two models": (zipped({"a.onnx": DOUBLER, "b.onnx": DOUBLER}), "'a.onnx', 'b.onnx'"),
    "no model": (zipped({"a.txt": b"", "b.txt": b""}), "no .onnx file"),
    "missing weights": (with_external_data(2)["model.onnx"], "'model.onnx.data'"),
    "short weights": (zipped({**with_external_data(2), "model.onnx.data": b"1"}), "cannot load"),
    "ir_version 99": (with_ir_version(99), "IR version: 99"),
    "truncated": (DOUBLER[:40], "truncated"),
    "empty": (b"", "empty"),
    "Git LFS": (
        b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n",
        "Git LFS pointer",
    ),
    **{
        f"Git LFS for {name}": (
            zipped({**with_external_data(2), name: POINTER}),
            f"'{name}' is a Git LFS pointer",
        )
        for name in (
            *("model.onnx.data", "tokenizer.json", "config.json", "labels.txt", "config.pbtxt"),
            "1_Pooling/config.json",
        )
    },
    "Git LFS for the chosen model": (
        tarred({"onnx/model.onnx": POINTER, "onnx/model_int8.onnx": DOUBLER, "a.txt": b""}),
        "'onnx/model.onnx' is a Git LFS pointer",
    ),
    "PyTorch": (zipped({"archive/data.pkl": pickle.dumps({}), "archive/version": b"3"}), "PyTorch"),
    "pickle": (pickle.dumps({}), "PyTorch"),
    ".ort": (b"\x14\0\0\0ORTM\0\0", ".ort format"),
    "broken zip": (zipped({"model.onnx": DOUBLER})[:60], "cannot be unpacked"),
    "broken tar": (tarred({"model.onnx": DOUBLER})[:60], "cannot be unpacked"),
    "a path that climbs": (zipped({"../model.onnx": DOUBLER}), "outside"),
    "an absolute path": (tarred({"/model.onnx": DOUBLER}), "outside"),
    "a link": (tarred({"model.onnx": DOUBLER}, [("labels.txt", "../secret-key")]), "link"),
    "a file that is a folder too": (
        zipped({"model.onnx": DOUBLER, "a": b"", "a/b": b""}),
        "also a file",
    ),
    "external data outside": (reading_outside(), "outside its folder"),
    "labels in Latin-1": (
        zipped({"model.onnx": DOUBLER, "labels.txt": b"\xe9"}),
        "save it as UTF-8",
    ),
}


@pytest.mark.parametrize(("content", "reason"), BAD_FILES.values(), ids=BAD_FILES)
def test_a_bad_file_is_refused_with_the_reason_and_leaves_nothing(server, api, content, reason):
    def files():
        return {path for name in ("content", "uploads") for path in (server.data / name).rglob("*")}

    name, before = new_name(), files()
    assert str(server.data) not in refused(api.upload(name, content), 400, reason)
    refused(api.get(f"/api/models/{name}"), 404)
    assert files() == before


def test_the_upload_limit_holds_after_unpacking(start):
    api = start("--model-upload-limit", "1MiB").api
    refused(api.upload("m", bytes(2**21)), 413, "1 MiB", "--model-upload-limit")
    refused(api.upload("m", iter([bytes(2**21)])), 413, "1 MiB")
    refused(api.upload("m", zipped({"model.onnx": bytes(2**27)})), 413, "1 MiB")
    ok(api.upload("m", iter([DOUBLER[:9], DOUBLER[9:]])), 201)


def test_a_model_over_the_memory_budget_is_refused_with_both_sizes(start):
    refused(
        start("--memory-budget", "1MiB").api.upload("m", models.dense(1000)[0]),
        400,
        "needs",
        "1 MiB",
    )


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


def test_string_normalizer_works_or_says_which_locale_to_install(api):
    lower = node("StringNormalizer", "x", "y", case_change_action="LOWER")
    name = new_name()
    reply = api.upload(
        name, build([lower], [tensor("x", element=STRING)], [tensor("y", ["M"], STRING)])
    )
    try:
        locale.setlocale(locale.LC_MONETARY, "en_US.UTF-8")
    except locale.Error:
        refused(reply, 400, "en_US.UTF-8", "apt-get install")
    else:
        assert ok(api.run(name, {"x": ["ABC"]})) == {"y": ["abc"]}


@pytest.mark.parametrize(
    "file", ["1/model.onnx", "1/model.onnx.data", "labels.txt", "config.pbtxt"]
)
def test_a_pointer_in_the_model_folder_is_named(server, api, file):
    name = new_name()
    models.write(server.models / name / "1", with_external_data(2))
    models.write(server.models / name, {file: POINTER})
    refused(api.create(name), 400, f"'{file.removeprefix('1/')}' is a Git LFS pointer")


def test_a_version_lists_what_it_ignores_of_its_config_and_labels(server, api):
    config = b"""
        name: "m" max_batch_size: 0 dynamic_batching { max_queue_delay_microseconds: 5 }
        input [ { name: "x" data_type: TYPE_FP32 dims: [ -1 ] reshape { shape: [ -1 ] } } ]
        output [ { name: "y" label_filename: "own.txt" } ]
        response_cache { enable: true }
    """
    files = {"config.pbtxt": config, "own.txt": b"a", "labels.txt": b"b"}
    uploaded, in_folder = api.serve(zipped(files | {"model.onnx": DOUBLER})), new_name()
    models.write(server.models / in_folder, files | {"1/model.onnx": DOUBLER})
    ok(api.post(f"/v2/repository/models/{in_folder}/load"))
    keys = ["dynamic_batching.max_queue_delay_microseconds", "input.reshape", "response_cache"]
    keys.append("dynamic_batching")
    for name in (uploaded, in_folder):
        query = f"Version.objects.get(model__name='{name}').triton_config['ignored']"
        printed = server.command("shell", "-v0", "-c", f"print(*{query}, sep='|')").stdout
        expected = [*(f"config.pbtxt: {key}" for key in keys), "labels.txt"]
        assert printed.strip().split("|") == expected


def test_the_repository_s_calls_report_what_they_ignore(server, api):
    name = new_name()
    models.write(server.models / name, {"1/model.onnx": DOUBLER})

    def ignored(path, body):
        reply = api.post(f"/v2/repository/{path}", json=body)
        ok(reply)
        return reply.headers.get("X-Ignored")

    parameters = {"config": json.dumps({"responseCache": {"enable": True}}), "warm": True}
    assert ignored(f"models/{name}/load", {"parameters": parameters}) == (
        "parameters.warm,parameters.config.response_cache"
    )
    assert ignored("index", {"ready": True, "repository_name": "a"}) == "repository_name"
    assert ignored(f"models/{name}/unload", {"parameters": {"unload_dependents": False}}) is None
