import io

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.support import models
from tests.support.clients import new_name
from tests.support.pages import upload

DROP = """([name, bytes]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def drop(page, name, content):
    page.evaluate(DROP, [name, list(content)])


@pytest.mark.long
def test_a_dropped_file_comes_back_scored(page, tmp_path):
    content, pipeline, frame = models.churn()
    (tmp_path / "model.onnx").write_bytes(content)
    upload(page, new_name(), tmp_path / "model.onnx")
    page.wait_for_load_state()
    frame = frame.assign(id="007", note="=1+1")

    with page.expect_download() as download:
        drop(page, "may.csv", frame.to_csv(index=False, sep=";", decimal=",").encode())
    assert download.value.suggested_filename == "may-scored.csv"
    scored = pd.read_csv(download.value.path(), dtype={"id": str})
    assert list(scored) == [*frame, "label", "probabilities_0", "probabilities_1"]
    assert {*scored["id"], *scored["note"]} == {"007", "'=1+1"}
    np.testing.assert_allclose(scored.iloc[:, -2:], pipeline.predict_proba(frame), atol=1e-5)
    expect(page.locator("#scored")).to_contain_text("Scored 6 rows. Put an apostrophe before 6")

    with page.expect_download() as download:
        drop(page, "may.parquet", frame.to_parquet())
    scored = pd.read_parquet(io.BytesIO(download.value.path().read_bytes()))
    assert scored[list(frame)].equals(frame)
    assert list(scored["label"]) == list(pipeline.predict(frame))

    drop(page, "june.csv", b"age;plan;calls;spend\n23;basic;3;<b>1</b>\n")
    expect(page.locator("#scored")).to_contain_text("column 'spend': expected a number")
    expect(page.locator("#scored")).to_contain_text("<b>1</b>")
    drop(page, "june.csv", b"age;plan;calls;spend\n23;basic;3;1,250\n")
    expect(page.locator("#scored")).to_contain_text("Say which mark is decimal")
    with page.expect_download() as download:
        page.get_by_label("Decimal mark").select_option("comma")
    row = pd.DataFrame({"age": [23], "plan": ["basic"], "calls": [3], "spend": [1.25]})
    scored = pd.read_csv(download.value.path())
    np.testing.assert_allclose(scored.iloc[:, -2:], pipeline.predict_proba(row), atol=1e-5)
