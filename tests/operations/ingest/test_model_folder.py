import pytest

from tests.support import models
from tests.support.clients import (
    CREATE,
    EXECUTE,
    new_name,
    ok,
    refused,
)
from tests.support.lfs import POINTER
from tests.support.models import with_external_data


@pytest.fixture
def name(site):
    """A model that is in the folder, and not yet served."""
    name = new_name()
    models.write(site.models / name, {"1/model.onnx": models.times(2, ["N", "S"])})
    return name


def test_a_folder_s_model_is_served_only_once_created_and_a_new_file_is_picked_up(site, api, name):
    refused(api.run(name, {"x": [[1]]}), 404)
    ok(api.create(name))
    (site.models / name / "1" / "model.onnx").write_bytes(models.times(3, ["N", "S"]))
    assert ok(api.run(name, {"x": [[1]]})) == {"y": [[2]]}
    assert ok(api.delete(f"/api/sessions/{name}/1")) is True
    assert ok(api.create(name))["execution_count"] == 0
    assert ok(api.run(name, {"x": [[1]]})) == {"y": [[3]]}


def test_external_data_in_the_folder_and_by_path(site, api, name):
    models.write(site.models / name / "2", models.with_external_data(5))
    ok(api.create(name, "2"))
    ok(api.create(name, "3", path=f"{name}/2/model.onnx"))
    assert [ok(api.run(name, {"x": [1, 2]}, label))["y"] for label in "23"] == [[5, 10]] * 2


def test_an_unknown_model_is_a_404_that_shows_no_path(site, api):
    assert str(site.models) not in refused(api.create("absent"), 404, "absent/1/model.onnx")


def test_a_link_that_leaves_the_model_folder_is_not_followed(site, api, name, tmp_path):
    (site.models / name / "2.onnx").symlink_to(
        models.write(tmp_path, {"m.onnx": models.times(2)}) / "m.onnx"
    )
    refused(api.create(name, "2"), 403, "leads out of the model folder")


@pytest.mark.parametrize(
    "file", ["1/model.onnx", "1/model.onnx.data", "labels.txt", "config.pbtxt"]
)
def test_a_pointer_in_the_model_folder_is_named(site, api, file):
    name = new_name()
    models.write(site.models / name / "1", with_external_data(2))
    models.write(site.models / name, {file: POINTER})
    refused(api.create(name), 400, f"'{file.removeprefix('1/')}' is a Git LFS pointer")


def test_a_nested_version(site, tcp):
    session = {"model": new_name(), "version": "2024/a"}
    models.write(site.models / session["model"], {"2024/a/model.onnx": models.times(2)})
    assert tcp.call(CREATE, **session)[0] == CREATE
    assert tcp.call(EXECUTE, **session, data={"x": [1]})[1] == {"y": [2]}
    assert (
        tcp.call(CREATE, model=session["model"], version="../1")[1]["error_type"]
        == "bad_request_error"
    )
