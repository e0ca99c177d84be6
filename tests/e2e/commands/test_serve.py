from benchmarks.servers import ortsite
from tests.support import models
from tests.support.clients import Api, command, ok
from tests.support.registry import answering


def test_everything_survives_a_restart_and_secrets_are_shown_once(tmp_path, new_database):
    data, variables = (
        tmp_path / "data",
        new_database() | {"ONNX_SERVER_ADMIN_PASSWORD": "supplied-secret"},
    )
    path = models.write(tmp_path, {"early bird.onnx": models.times(5)}) / "early bird.onnx"
    command("add", "added", "1", path, "--data-dir", data, environment=variables)
    with ortsite(data, str(path), environment=variables) as first, Api(first.url, first.key) as api:
        ok(api.upload("uploaded", models.times(2)), 201)
        assert answering(api, "uploaded", "1") == ("1", 2)
        assert "supplied-secret" not in first.log.read_text()
    with ortsite(data, environment=variables) as second, Api(second.url, first.key) as api:
        assert first.key not in second.log.read_text()
        assert ok(api.get("/api/sessions/uploaded/1"))["execution_count"] == 1
        assert [
            answering(api, name, "production")[1] for name in ("added", "early_bird", "uploaded")
        ] == [5, 5, 2]
    assert (data / "run" / "catalogue.json").stat().st_mode & 0o077 == 0


def test_options_at_start_up_are_those_of_the_api(start, tmp_path):
    models.write(tmp_path / "models", {f"m/{label}.onnx": models.times(2) for label in "12"})
    prepared = (
        "m:1(session_options.intra_op_num_threads=2, session_options.free_dimension_overrides.N=3)"
    )
    api = start("--prepare-model", prepared).api
    created = ok(
        api.create(
            "m",
            "2",
            session_options={"intra_op_num_threads": 2, "free_dimension_overrides": {"N": 3}},
        )
    )
    session = ok(api.get("/api/sessions/m/1"))
    assert (session["option"], session["inputs"]) == (created["option"], {"x": "float32[3]"})

    misspelt = (
        "--prepare-model",
        "m:1(cdua=0)",
        "--model-dir",
        tmp_path / "models",
        "--http-port",
        "0",
    )
    assert (
        "did you mean 'cuda'"
        in command("serve", "--data-dir", tmp_path / "other", *misspelt, status=1).stderr
    )
