"""What users upload, as they really have it."""

import locale
import pickle

import onnx
import pytest

from tests.support import models
from tests.support.clients import new_name, ok, refused
from tests.support.lfs import POINTER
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
def test_a_bad_file_is_refused_with_the_reason_and_leaves_nothing(site, api, content, reason):
    def files():
        return {path for name in ("content", "uploads") for path in (site.data / name).rglob("*")}

    name, before = new_name(), files()
    assert str(site.data) not in refused(api.upload(name, content), 400, reason)
    refused(api.get(f"/api/models/{name}"), 404)
    assert files() == before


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
