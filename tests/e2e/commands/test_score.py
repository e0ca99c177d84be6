import json

import numpy as np
import pandas as pd
import pytest

from tests.support import models
from tests.support.clients import command


@pytest.fixture(scope="module")
def churn(api):
    return api.serve(models.churn()[0])


def test_a_file_is_scored_alike_here_and_on_a_server(server, churn, tmp_path):
    _, pipeline, frame = models.churn()
    frame = frame.sample(3000, replace=True, random_state=0, ignore_index=True)
    frame["id"] = ["=1+1", *(f"{at:05}" for at in range(1, 3000))]
    source, local, remote = (tmp_path / name for name in ("in.csv.gz", "out.csv", "out.parquet"))
    frame.to_csv(source, sep=";", decimal=",")

    printed = server.command("score", churn, source, local, "--keep", "id").stdout
    assert f"Scored 3,000 rows with {churn}/1" in printed
    assert "apostrophe before 1 cell" in printed
    words = "--keep", "id", "--json", "--url", server.url, "--api-key", server.key
    result = json.loads(command("score", f"{churn}:production", source, remote, *words).stdout)
    assert (result["version"], result["rows"], result["escaped_cells"]) == ("1", 3000, 0)

    from_csv, from_parquet = pd.read_csv(local, dtype={"id": str}), pd.read_parquet(remote)
    assert list(from_parquet["id"]) == list(frame["id"])
    assert list(from_csv["id"]) == ["'=1+1", *frame["id"][1:]]
    for scored in (from_csv, from_parquet):
        assert list(scored) == result["columns"]
        np.testing.assert_allclose(scored.iloc[:, 2:], pipeline.predict_proba(frame), atol=1e-5)


def test_a_bad_row_is_named_and_the_old_output_stays(server, churn, tmp_path):
    source, output = tmp_path / "in.csv", tmp_path / "out.csv"
    source.write_text("age,plan,calls,spend\n" + "1,basic,1,1\n" * 500 + "1,gold,1,1\n")
    output.write_text("old")
    words = "--url", server.url, "--api-key", server.key
    failed = command("score", churn, source, output, *words, status=1)
    assert "row 500 (line 502): the model rejected" in failed.stderr
    assert "'plan' is 'gold'" in failed.stderr
    assert output.read_text() == "old"
    assert {each.name for each in tmp_path.iterdir()} == {"in.csv", "out.csv"}
