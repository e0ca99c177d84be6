"""The admin, in a real browser."""

import json
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from playwright.sync_api import expect

from benchmarks.big_model import write_big_model
from tests.support import models, needs
from tests.support.clients import Api, eventually, new_name, ok, refused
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
    expect(page.locator("#device")).to_contain_text(
        ok(Api(server.url, server.key).get(f"/api/sessions/{name}/1"))["device"]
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
        assert ok(api.run(name, {"x": [1, 2]}, label)) == {"y": [41, 82]}
    page.goto("/admin/models_app/change/")
    expect(page.get_by_role("row").filter(has_text=f"{name}/2").first).to_contain_text("user admin")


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


def test_a_preset_has_real_fields(page, api):
    preset = new_name()
    page.goto("/admin/models_app/preset/add/")
    page.get_by_label("Name:", exact=True).fill(preset)
    page.get_by_label("Device:").select_option("cpu")
    page.get_by_text("Session options").click()
    page.get_by_label("Enable mem pattern").select_option(label="no")
    page.get_by_label("Free dimension overrides").fill("N=two")
    save(page)
    expect(page.locator(".errorlist")).to_contain_text("expected an integer")
    page.get_by_label("Free dimension overrides").fill("N = 2\n")
    save(page)
    options = {"enable_mem_pattern": False, "free_dimension_overrides": {"N": 2}}
    assert ok(api.get(f"/api/presets/{preset}")) == {
        "name": preset,
        "description": "",
        "device": "cpu",
        "session_options": options,
    }

    name = api.serve(models.times(2), preset=preset)
    page.get_by_role("link", name=preset, exact=True).first.click()
    page.get_by_label("Free dimension overrides").fill("N=3")
    save(page)
    assert ok(api.get(f"/api/presets/{preset}"))["session_options"]["enable_mem_pattern"] is False
    assert ok(api.get(f"/api/sessions/{name}/1"))["inputs"] == {"x": "float32[3]"}


def test_aliases_and_sessions_change_through_the_same_operations(page, api):
    name = api.serve(models.times(1))
    ok(api.upload(name, models.times(2), "2"), 201)

    def open_version(label):
        page.goto(f"/admin/models_app/version/?q={name}")
        page.get_by_role("link", name=f"{name}/{label}", exact=True).click()

    def delete(is_way_back=False):
        page.get_by_role("link", name="Delete").click()
        if is_way_back:
            expect(page.locator(".errornote")).to_contain_text("production would roll back")
        page.get_by_role("button", name="Do without" if is_way_back else "Yes").click()

    open_version("1")
    page.get_by_role("link", name="change or stop").click()
    delete()
    expect(page.locator(".messagelist")).to_contain_text("move or delete the alias 'production'")
    ok(api.put(f"/api/models/{name}/aliases/production", json={"version": "2"}))

    open_version("1")
    page.get_by_role("link", name="change or stop").click()
    delete(is_way_back=True)
    refused(api.run(name, {"x": [1]}), 404)
    open_version("1")
    page.get_by_role("link", name="serve it").click()
    save(page)
    assert ok(api.run(name, {"x": [1]})) == {"y": [1]}

    ok(api.delete(f"/api/sessions/{name}/1?force=true"))
    open_version("1")
    delete(is_way_back=True)
    assert ok(api.get(f"/api/models/{name}"))["versions"] == ["2"]
    page.goto("/admin/models_app/preset/?q=auto")
    page.get_by_role("link", name="auto", exact=True).click()
    page.get_by_role("link", name="Delete").click()
    expect(page.locator("#content")).to_contain_text(f"{name}/2")


def test_a_key_is_shown_once_and_revoking_or_expiry_ends_it(page, server):
    def create(name, expiry=""):
        page.goto("/admin/models_app/apikey/add/")
        page.get_by_label("Name:").fill(name)
        page.locator("#id_expires_at_0").fill(expiry)
        page.locator("#id_expires_at_1").fill(expiry and "00:00")
        save(page)
        return page.locator("#secret").inner_text()

    name = new_name()
    with (
        Api(server.url, create("old", "2020-01-01")) as expired,
        Api(server.url, create(name)) as caller,
    ):
        refused(expired.get("/api/sessions"), 401, "expired")
        ok(caller.get("/api/sessions"))
        page.get_by_role("link", name="Done").click()
        page.get_by_role("link", name=name, exact=True).click()
        assert caller.key not in page.content()
        eventually(
            lambda: page.reload() and "20" in page.locator(".field-last_used_at").inner_text()
        )
        page.get_by_role("link", name="Revoke").click()
        page.get_by_role("button", name="Revoke").click()
        expect(page.locator(".messagelist")).to_contain_text("is revoked")
        refused(caller.get("/api/sessions"), 401, "revoked")
    assert page.request.get("/api/sessions").status == 401  # The APIs take no cookie.


def test_swagger_ui_loads_from_this_host_alone(page):
    page.get_by_role("link", name="API docs").click()
    expect(page.get_by_text("Upload and serve an .onnx file")).to_be_visible(timeout=30_000)


@pytest.mark.big
def test_a_model_of_over_two_gigabytes(page, api, tmp_path):
    name = new_name()
    upload(page, name, *write_big_model(tmp_path, 2201).parent.iterdir())
    assert ok(api.run(name, {"row": [2200]})) == {"number": [2200]}
