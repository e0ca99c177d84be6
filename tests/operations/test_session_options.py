"""A session's `option`."""

import json

import onnx
import pytest

from tests.support import models
from tests.support.clients import eventually, new_name, ok, refused


@pytest.fixture
def name(site):
    """A model that is in the folder, and not yet served."""
    name = new_name()
    models.write(site.models / name, {"1/model.onnx": models.times(2, ["N", "S"])})
    return name


def test_input_shape_narrows_what_is_accepted(api, name):
    session = ok(api.create(name, input_shape={"x": [-1, 2]}, output_shape={"y": [-1, 2]}))
    assert (session["inputs"], session["outputs"]) == (
        {"x": "float32[-1,2]"},
        {"y": "float32[-1,2]"},
    )
    assert session["option"] == {"cuda": False}
    assert ok(api.run(name, {"x": [1, 2, 3, 4]})) == {"y": [[2, 4], [6, 8]]}
    refused(api.run(name, {"x": [[1, 2, 3]]}), 400, "expected size 2, got 3")


@pytest.mark.parametrize(
    ("option", "status", "words"),
    [
        ({"session_option": {}}, 400, "did you mean 'session_options'"),
        ({"session_options": {"intra_op_threads": 1}}, 400, "did you mean 'intra_op_num_threads'"),
        ({"session_options": {"execution_mode": "paralel"}}, 400, "did you mean 'parallel'"),
        ({"session_options": {"intra_op_num_threads": -1}}, 400, "from 0 to"),
        ({"preset": "batch"}, 400, "did you mean 'batched'"),
        ({"input_shape": {"x": [1]}}, 400, "does not fit"),
        ({"cuda": {"enable_cuda_graph": True}}, 400, "not allowed"),
        ({"path": "../data/secret-key"}, 403, "outside the model folder"),
        ({"path": "absent.onnx"}, 404, "no file"),
        ({"path": "n" * 300}, 400, "too long"),
        ({"extensions": ["../models/x.so"]}, 403, "outside --extension-dir"),
        (
            {"session_options": {"optimized_model_filepath": "../x.onnx"}},
            403,
            "outside the data folder",
        ),
        ({"session_options": {"optimized_model_filepath": "db.sqlite3-wal"}}, 403, "own files"),
        ({"session_options": {"optimized_model_filepath": "n" * 300}}, 400, "too long"),
        ({"session_options": {"profile_file_prefix": "content/x"}}, 403, "own files"),
        ({"session_options": {"optimized_model_filepath": "converter/x"}}, 403, "own files"),
        (
            {"session_options": {"config_entries": {"ep.context_file_path": "x"}}},
            400,
            "names a file",
        ),
    ],
)
def test_a_bad_option_is_refused_with_the_cause(api, name, option, status, words):
    refused(api.create(name, **option), status, words)
    refused(api.get(f"/api/sessions/{name}/1"), 404)


def test_a_config_entry_that_we_have_never_heard_of_is_passed_on(api, name):
    entries = {"session.from_the_next_release": True}
    echoed = ok(api.create(name, session_options={"config_entries": entries}))["option"]
    assert echoed["session_options"]["config_entries"] == {"session.from_the_next_release": "1"}


def test_profiles_and_the_optimised_model_are_written(site, api, name):
    outputs = {
        "profile_file_prefix": f"{name}/profile",
        "optimized_model_filepath": f"{name}/fast.onnx",
    }
    ok(api.create(name, session_options={"enable_profiling": True, **outputs}))
    assert onnx.load(site.data / name / "fast.onnx").graph.node[0].op_type == "Mul"
    ok(api.run(name, {"x": [[1]]}))
    ok(api.delete(f"/api/sessions/{name}/1"))

    def runs():
        texts = [path.read_text() for path in (site.data / name).glob("profile*.json")]
        return [
            event
            for text in texts
            if text.endswith("]\n")
            for event in json.loads(text)
            if event["name"] == "model_run"
        ]

    assert len(eventually(runs)) == 1


def test_an_option_that_could_have_no_effect_is_refused(api, name):
    overrides = {"free_dimension_overrides": {"n": 1}}
    refused(api.create(name, session_options=overrides), 400, "did you mean 'N'")
    shapes = {"input_shape": {"x": [-1, 2]}, "output_shape": {"y": [-1, 3]}}
    refused(api.create(name, **shapes), 400, "output_shape", "the axis 'S'")
    waiting = {"name": name, "max_batch_wait_ms": 5}
    refused(api.post("/api/presets", json=waiting), 400, "without max_batch_size")


def test_a_reply_that_does_not_fit_output_shape_is_an_error(api, name):
    ok(api.create(name, output_shape={"y": [-1, 2]}))
    for _ in range(5):  # A warm model answers on another path.
        assert ok(api.run(name, {"x": [[1, 2]]})) == {"y": [[2, 4]]}
        refused(api.run(name, {"x": [[1]]}), 400, "output_shape, [-1, 2]", "the shape [1, 1]")
