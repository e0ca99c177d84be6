from ortsite.commands.add import add_source
from ortsite.commands.serve import serve_example
from tests.support import models
from tests.support.clients import ok


def test_the_example_does_not_replace_a_model_of_that_name(api, tmp_path, caplog):
    (tmp_path / "own.onnx").write_bytes(models.times(3))
    add_source("example", "1", tmp_path / "own.onnx", overwrite=False)
    try:
        serve_example()
        assert ok(api.run("example", {"x": [2]})) == {"y": [6]}
        assert "--example is passed over" in caplog.text
    finally:
        ok(api.delete("/api/models/example?force=true"), 204)
