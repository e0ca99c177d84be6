import json

import numpy as np
import pytest

from tests.support import models
from tests.support.clients import new_name, ok


@pytest.mark.long
def test_tune_reports_speed_beside_error_and_saves_only_what_is_asked(server, api, tmp_path):
    content, weights = models.dense(1500)
    name, preset, x = (
        api.serve(content),
        new_name(),
        np.random.default_rng(0).standard_normal((1, 1500)),
    )
    (tmp_path / "body.json").write_text(json.dumps({"x": x.tolist()}))

    def tune(*flags):
        return server.command("tune", name, "1", "--seconds", "0.1", *flags).stdout

    report = tune("--inputs", tmp_path, "--save-preset", preset)
    assert "skipped: it needs two different inputs" in report
    (int8,) = (line.split() for line in report.splitlines() if line.startswith("dynamic int8"))
    assert 0.99 < float(int8[-1]) < 1
    assert ok(api.get(f"/api/presets/{preset}"))["device"] == "auto"
    assert ok(api.get(f"/api/models/{name}"))["versions"] == ["1"]

    # With one caller nothing is merged, and int8 reads a quarter of the bytes.
    ok(api.put(f"/api/models/{name}/examples/e", json={"inputs": {"x": x.tolist()}}), 201)
    report = tune("--save-version", "fast", "--concurrency", "1")
    model = ok(api.get(f"/api/models/{name}"))
    assert model["aliases"] == {"production": "1"}
    assert ("fast" in model["versions"]) == ("Fastest within a cosine" in report)
    np.testing.assert_allclose(
        ok(api.run(name, {"x": x.tolist()}, "latest"))["y"], x @ weights, atol=5
    )
