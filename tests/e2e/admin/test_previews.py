"""The playground shows each task's answer in its own way."""

import pytest
from playwright.sync_api import expect

from tests.support import detectors, heads, models
from tests.support.clients import new_name
from tests.support.image_samples import DATA
from tests.support.pages import upload


@pytest.fixture
def playground(page, tmp_path):
    def opened(files):
        (tmp_path / "files.zip").write_bytes(models.zipped(files))
        upload(page, new_name(), tmp_path / "files.zip")
        return page.locator("#playground")

    return opened


def test_boxes_are_drawn_on_a_phone_s_photo_as_it_stands_upright(page, playground, tmp_path):
    files = {"model.onnx": detectors.yolo(), "labels.txt": "<b>red</b>\ngreen\nblue"}
    chooser = playground(files).locator("[type=file]")
    chooser.set_input_files(DATA / "photos" / "turned-tiles.heic")
    expect(page.locator("#objects th")).to_have_text(["<b>red</b>", "blue"])
    picture = page.locator("#picture img").bounding_box()
    red = page.locator(".box", has_text="<b>red</b> 0.80").bounding_box()
    assert (picture["width"], picture["height"]) == (128, 192)
    assert red == pytest.approx(picture | {"width": 64, "height": 96}, abs=2)
    detectors.scene(red=(0, 0, 0, 0)).save(tmp_path / "empty.png")
    chooser.set_input_files(tmp_path / "empty.png")
    expect(page.locator("#answer")).to_contain_text("No object scores more")


def test_documents_are_ranked(page, playground):
    playground(heads.reranker()).locator("textarea").first.fill("q\nz\n\na a\n<b>")
    page.get_by_role("button", name="Rerank").click()
    expect(page.locator("#documents th")).to_have_text(["a a", "<b>", "z"])


def test_a_text_gets_its_classes(page, playground):
    playground(heads.moods()).locator("textarea").first.fill("g g c")
    page.get_by_role("button", name="Classify").click()
    expect(page.locator("#predictions .number")).to_have_text(["0.6652", "0.2447", "0.0900"])


def test_entities_are_highlighted_where_they_are(page, playground):
    text = "😀 <i> o p q o\nl"
    playground(heads.tagger()).locator("textarea").first.fill(text)
    page.get_by_role("button", name="Find entities").click()
    expect(page.locator("#highlighted mark")).to_have_text(["p q", "l"])
    assert page.locator("#highlighted").text_content() == text
