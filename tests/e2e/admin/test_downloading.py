import io
import tarfile

import pytest
from playwright.sync_api import expect

from tests.support import models
from tests.support.clients import new_name, ok
from tests.support.pages import upload


@pytest.mark.long
def test_a_versions_files_are_downloaded_from_its_page(page, api, server, tmp_path):
    name = new_name()
    files = {"model.onnx": models.times(2), "own": name.encode() * 2**19}  # of several blocks
    (tmp_path / "model.zip").write_bytes(models.zipped(files))
    upload(page, name, tmp_path / "model.zip")
    page.wait_for_load_state()

    with page.expect_download() as download:
        page.get_by_role("link", name="download").click()
    assert download.value.suggested_filename == f"{name}-1.tar"
    with tarfile.open(fileobj=io.BytesIO(download.value.path().read_bytes())) as archive:
        assert {each.name: archive.extractfile(each).read() for each in archive} == files

    digest = ok(api.get(f"/api/models/{name}/versions/1"))["digest"]
    (server.data / "content" / digest / "own").write_bytes(b"?")
    page.get_by_role("link", name="download").click()
    expect(page.locator(".messagelist")).to_contain_text("do not match their digest")
    api.remove(name)
