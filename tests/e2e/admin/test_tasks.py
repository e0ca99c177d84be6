"""Stating a task's settings, and keeping its calls as examples."""

import pytest
from playwright.sync_api import expect

from tests.e2e.admin.test_playground import upload_files
from tests.support import models, releases
from tests.support.clients import ok
from tests.support.pages import save
from tests.support.text import embed, vectors


def keep(page):
    page.get_by_role("button", name="Save as an example").click()
    expect(page.locator("#kept")).to_contain_text("Saved as example-")


@pytest.mark.long
def test_a_classifier_with_silent_files_is_stated_and_its_example_holds_a_release_back(
    page, api, tmp_path
):
    files = releases.classifier()
    del files["config.json"]
    name = upload_files(page, tmp_path, files)
    expect(page.locator("#adapters")).to_contain_text("a text classifier")
    page.get_by_role("link", name="state the settings").click()
    expect(page.locator("#image, #detection, #rerank, #entities")).to_have_count(0)
    page.get_by_text("As a text classifier").click()
    section = page.locator("#classes")
    section.get_by_label("Labels").fill("<b>early</b>\nlate")
    section.get_by_label("Max tokens").fill("8")
    save(page)
    expect(page.locator(".errornote")).to_contain_text("activation")
    section.get_by_label("Activation").select_option("softmax")
    save(page)
    expect(page.locator("#adapters")).to_contain_text("labels <b>early</b>, late")
    expect(page.locator("#adapters")).not_to_contain_text("takes no")

    page.get_by_label("Classes", exact=True).fill("a ž")
    page.get_by_role("button", name="Classify").click()
    keep(page)
    kept = ok(api.get(f"/api/models/{name}/examples/example-1"))
    assert (kept["inputs"], kept["outputs"][0][0]["label"]) == ("a ž", "<b>early</b>")
    page.get_by_role("link", name="example-1").click()
    page.get_by_label("Tolerance").fill("0.01")
    save(page)
    assert ok(api.get(f"/api/models/{name}/examples/example-1")) == kept | {"tolerance": 0.01}

    ok(api.upload(name, models.zipped(releases.classifier()), "2"), 201)
    refusal = api.put(f"/api/models/{name}/aliases/production", json={"version": "2"})
    assert "(label '<b>early</b>') is missing" in refusal.json()["error"]


def test_a_photo_is_kept_as_an_example(page, api, tmp_path):
    name = upload_files(page, tmp_path, releases.detector())
    (tmp_path / "photo.png").write_bytes(releases.PHOTO)
    page.get_by_label("Detection", exact=True).set_input_files(tmp_path / "photo.png")
    keep(page)
    kept = ok(api.get(f"/api/models/{name}/examples/example-1"))
    assert (kept["inputs"], kept["outputs"][0]["label"]) == (releases.ENCODED, "red")


def test_a_stated_prompt_keeps_its_space(page, api, tmp_path):
    name = upload_files(page, tmp_path, models.words() | models.sentence_files())
    page.get_by_role("link", name="state the settings").click()
    page.locator("#text").get_by_label("Prompts").fill('query="c "')
    save(page)
    expect(page.locator("#adapters")).to_contain_text("query")
    assert vectors(embed(api, name, "a", input_type="query")) == [[2, 1]]
