"""Uploads in a real browser, and the pages of their versions."""

import json
import os
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from playwright.sync_api import expect

from benchmarks.big_model import write_big_model
from tests.support import models, needs
from tests.support.clients import Api, new_name, ok, refused
from tests.support.pages import save, upload


def written(folder, content):
    return models.write(folder, {"export.onnx": content}) / "export.onnx"


@pytest.mark.parametrize("model", ["MiniLM", "scikit-learn"])
def test_an_uploaded_model_answers_curl_as_the_runtime_does(page, server, tmp_path, model):
    if model == "MiniLM":
        path, ids = needs.minilm(), np.array([[101, 7592, 2088, 102]])
        inputs = {"input_ids": ids, "attention_mask": ids**0, "token_type_ids": ids * 0}
    else:
        path, inputs = (
            written(tmp_path, models.scikit_learn_default()),
            {"X": np.float32([[6, 3, 5, 2]])},
        )
    name = new_name()
    upload(page, name, path)
    expect(page.locator("#signature")).to_contain_text(next(iter(inputs)))
    expect(page.locator("#merged")).to_contain_text("Requests are merged, because")
    expect(page.locator("#device")).to_contain_text(
        ok(Api(server.url, server.key).get(f"/api/sessions/{name}/1"))["device"].replace("`", "")
    )

    def curl(line):
        return json.loads(subprocess.check_output(["sh", "-c", f"KEY={server.key}; {line} -sSf"]))

    shown = page.locator("#curl").inner_text()
    session = ort.InferenceSession(path, providers=["CPUExecutionProvider"])
    assert list(curl(shown)) == [each.name for each in session.get_outputs()]
    body = json.dumps({key: value.tolist() for key, value in inputs.items()})
    answer = curl(f"{shown.partition(' -d ')[0]} -d '{body}'")
    for got, expected in zip(answer.values(), session.run(None, inputs), strict=True):
        if isinstance(expected, list):
            got, expected = [*got[0].values()], [*expected[0].values()]
        np.testing.assert_allclose(got, expected, atol=1e-5)


def test_external_data_comes_as_several_files_and_a_bad_upload_says_why(
    page, server, api, tmp_path
):
    name, folder = new_name(), models.write(tmp_path, models.with_external_data(41))
    upload(page, name, folder / "model.onnx")
    expect(page.locator("#problems")).to_contain_text("weights in 'model.onnx.data'")
    refused(api.get(f"/api/models/{name}"), 404)
    assert not list((server.data / "uploads").iterdir())
    for label in "12":
        upload(page, name, *folder.iterdir())
        expect(page.locator(".messagelist")).to_contain_text(f"{name}/{label} is served")
        assert ok(api.run(name, {"x": [1, 2]}, label)) == {"y": [41, 82]}
    page.goto("/admin/models_app/change/")
    expect(page.get_by_role("row").filter(has_text=f"{name}/2").first).to_contain_text("user admin")


def test_files_add_up_and_a_dropped_folder_keeps_its_paths(page, api, tmp_path):
    name, files = new_name(), models.with_external_data(3)
    folder = models.write(tmp_path / name, files | {"notes/a%20b.txt": b"", ".git/config": b""})
    models.write(tmp_path, {"wrong.onnx": b"no model"})
    page.goto("/admin/models_app/version/add/")
    browser, box = page.context.new_cdp_session(page), page.locator("#id_upload").bounding_box()
    drag = {"items": [], "files": [str(folder)], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        place = {"x": box["x"] + 20, "y": box["y"] + 20}
        browser.send("Input.dispatchDragEvent", {"type": step, "data": drag, **place})
    expect(page.get_by_label("Model name")).to_have_value(name)
    page.get_by_label("Model file").set_input_files(tmp_path / "wrong.onnx")
    expect(page.locator("#chosen li")).to_have_count(4)
    page.get_by_role("button", name="Remove wrong.onnx").click()
    save(page)
    page.locator("#signature").wait_for()
    assert ok(api.get(f"/api/models/{name}/versions/1"))["files"] == [
        *sorted(files),
        "notes/a%20b.txt",
    ]


def test_a_file_that_is_exported_again_must_be_chosen_again_and_hints_follow(page, tmp_path):
    files = {"model.onnx": b"cut short", "labels.txt": b"a\nb\nc\nd", "<b>.names": b""}
    models.write(tmp_path, files)
    page.goto("/admin/models_app/version/add/")
    page.get_by_label("Model file").set_input_files([tmp_path / name for name in files])
    page.get_by_label("Model name").fill(new_name())
    # Chromium sends a file as it is by then, unless it has had a reason to note the file's time.
    page.evaluate("chosen.get('model.onnx').lastModified")
    models.write(tmp_path, {"model.onnx": models.mean_colour()})
    os.utime(tmp_path / "model.onnx", (10**9, 10**9))  # The browser compares whole seconds.
    save(page)
    expect(page.locator("#problems")).to_contain_text("model.onnx has changed", timeout=30_000)
    page.get_by_label("Model file").set_input_files(tmp_path / "model.onnx")
    expect(page.locator("#chosen")).to_contain_text("model.onnx (replaces the earlier one)")
    save(page)
    page.locator("#signature").wait_for()
    expect(page.locator("#hints li")).to_contain_text(["'<b>.names' is not read", "has 4 labels"])


def test_text_in_a_model_file_stays_text(page, server, tmp_path):
    hostile = "<img src=x onerror=boom()>'; echo $(id)"
    model = onnx.load_from_string(
        models.build([], [models.tensor(hostile, [1, 500])], [models.tensor(hostile, [1, 500])])
    )
    onnx.helper.set_model_props(model, {"items": hostile + "\0"})
    upload(page, new_name(), written(tmp_path, model.SerializeToString()), preset="batched")
    expect(page.locator("#signature")).to_contain_text(hostile)
    expect(page.locator("#unmerged")).to_contain_text("no dynamic first axis")
    expect(page.locator("#content img")).to_have_count(0)
    page.get_by_role("button", name="Run").click()
    expect(page.locator("#answer")).to_contain_text(hostile)
    expect(page.locator("#answer")).to_contain_text("500 values: lowest 1")
    expect(page.locator("#content img")).to_have_count(0)
    for snippet in ("#Python", "#tritonclient"):
        code = page.locator(snippet).text_content()
        assert b"1." in subprocess.check_output(
            [sys.executable, "-c", code], env={"KEY": server.key}
        )
    line = f"KEY={server.key}; {page.locator('#curl').inner_text()} -s"
    assert json.loads(subprocess.check_output(["sh", "-c", line])) == {hostile: [[1] * 500]}


def test_a_triton_config_is_shown_with_what_is_ignored_and_why(page, tmp_path):
    config = b'parameters { key: "<img src=x>" } response_cache { enable: true }'
    models.write(tmp_path, {"model.onnx": models.times(2), "config.pbtxt": config})
    upload(page, new_name(), tmp_path / "model.onnx", tmp_path / "config.pbtxt")
    expect(page.locator("#triton-config table")).to_contain_text("There is no cache")
    expect(page.locator("#triton-config table")).to_contain_text("parameters.<img src=x>")
    expect(page.locator("#triton-config img")).to_have_count(0)


@pytest.mark.big
def test_a_model_of_over_two_gigabytes(page, api, tmp_path):
    name = new_name()
    upload(page, name, *write_big_model(tmp_path, 2201).parent.iterdir())
    assert ok(api.run(name, {"row": [2200]})) == {"number": [2200]}
