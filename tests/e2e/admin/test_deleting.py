import pytest
from playwright.sync_api import expect

from tests.support import models
from tests.support.clients import ok, refused
from tests.support.pages import save


@pytest.mark.long
def test_aliases_and_sessions_change_through_the_same_operations(page, api):
    name = api.serve(models.times(1))
    ok(api.upload(name, models.times(2), "2"), 201)

    def open_version(label):
        page.goto(f"/admin/models_app/version/?q={name}")
        page.get_by_role("link", name=f"{name}/{label}", exact=True).click()

    def confirm(verb, warning):
        page.get_by_role("button", name=verb).click()
        expect(page.locator("#consequences")).to_contain_text(warning)
        page.get_by_role("button", name=verb).click()
        page.locator(".messagelist").wait_for()

    open_version("1")
    page.get_by_role("link", name="change or stop").click()
    page.get_by_role("button", name="Stop").click()
    expect(page.locator(".errornote")).to_contain_text("production sends it traffic")
    ok(api.put(f"/api/models/{name}/aliases/production", json={"version": "2"}))

    open_version("1")
    page.get_by_role("link", name="change or stop").click()
    confirm("Stop", "production would roll back")
    refused(api.run(name, {"x": [1]}), 404)
    open_version("1")
    page.get_by_role("link", name="serve it").click()
    save(page)
    assert ok(api.run(name, {"x": [1]})) == {"y": [1]}

    open_version("1")
    confirm("Delete", "production would roll back")
    assert ok(api.get(f"/api/models/{name}"))["versions"] == ["2"]
    page.goto("/admin/models_app/preset/?q=auto")
    page.get_by_role("link", name="auto", exact=True).click()
    page.get_by_role("button", name="Delete").click()
    expect(page.locator(".errornote")).to_contain_text("It is the default preset")
