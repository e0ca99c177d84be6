"""A version's notes are written, found and compared in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.support.clients import ok
from tests.support.pages import save
from tests.support.registry import uploaded

MARKUP = "<img src=x onerror=fail()>"


@pytest.mark.long
def test_notes_are_edited_searched_and_compared(page, api):
    name = uploaded(api, "1", "2")
    path = f"/api/models/{name}/versions"
    ok(api.patch(f"{path}/1", json={"metrics": {"auc": 0.9}}))
    ok(api.patch(f"{path}/2", json={"tags": {"stale": "yes"}}))

    def search(text):
        page.goto("/admin/models_app/version/")
        page.locator("#searchbar").fill(f"{name} {text}")
        page.get_by_role("button", name="Search").click()
        page.wait_for_url("**/?q=*")

    search("stale=yes")
    page.get_by_role("link", name=f"{name}/2").click()
    page.locator("#notes").get_by_role("link", name="edit").click()
    expect(page.get_by_label("Tags")).to_have_value("stale=yes")
    ok(api.patch(f"{path}/2", json={"tags": {"meanwhile": "kept"}}))
    page.get_by_label("Description").fill(f"First\n{MARKUP}")
    page.get_by_label("Tags").fill(f"run=https://example.com/7\n\nitems = {MARKUP}")
    page.get_by_label("Metrics").fill("auc=0,925")
    save(page)
    expect(page.locator("#differences")).to_contain_text("tags meanwhile")
    save(page)
    expect(page.locator(".errornote")).to_contain_text("a number, such as 0.93")
    page.get_by_label("Metrics").fill("auc=0.925")
    save(page)
    expect(page.locator("#notes")).to_contain_text(MARKUP)
    expect(page.get_by_role("link", name="https://example.com/7")).to_be_visible()
    version = ok(api.get(f"{path}/2"))
    assert version["description"] == f"First\n{MARKUP}"
    assert version["tags"] == {"items": MARKUP, "meanwhile": "kept", "run": "https://example.com/7"}

    search("auc>high")
    expect(page.locator(".messagelist")).to_contain_text("expected a number")
    search("auc>0.91")
    expect(page.locator("#result_list tbody tr")).to_have_count(1)
    page.get_by_role("link", name=f"{name}/2").click()
    page.get_by_role("link", name="Compare").click()
    page.get_by_role("button", name="Compare").click()
    cells = page.locator("#notes").get_by_role("row").filter(has_text="auc").get_by_role("cell")
    expect(cells).to_have_text(["0.9", "0.925", "+0.025"])
    expect(page.get_by_text("has no examples")).to_be_visible()
