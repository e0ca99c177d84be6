from playwright.sync_api import expect

from tests.support import models
from tests.support.clients import ok, refused
from tests.support.pages import save


def test_aliases_and_sessions_change_through_the_same_operations(page, api):
    name = api.serve(models.times(1))
    ok(api.upload(name, models.times(2), "2"), 201)

    def open_version(label):
        page.goto(f"/admin/models_app/version/?q={name}")
        page.get_by_role("link", name=f"{name}/{label}", exact=True).click()

    def delete(is_way_back=False):
        page.get_by_role("button", name="Delete").click()
        if is_way_back:
            expect(page.locator(".errornote")).to_contain_text("production would roll back")
        page.get_by_role("button", name="Do without" if is_way_back else "Yes").click()

    open_version("1")
    page.get_by_role("link", name="change or stop").click()
    delete()
    expect(page.locator(".messagelist")).to_contain_text("move or delete the alias 'production'")
    ok(api.put(f"/api/models/{name}/aliases/production", json={"version": "2"}))

    open_version("1")
    page.get_by_role("link", name="change or stop").click()
    delete(is_way_back=True)
    refused(api.run(name, {"x": [1]}), 404)
    open_version("1")
    page.get_by_role("link", name="serve it").click()
    save(page)
    assert ok(api.run(name, {"x": [1]})) == {"y": [1]}

    ok(api.delete(f"/api/sessions/{name}/1?force=true"))
    open_version("1")
    delete(is_way_back=True)
    assert ok(api.get(f"/api/models/{name}"))["versions"] == ["2"]
    page.goto("/admin/models_app/preset/?q=auto")
    page.get_by_role("link", name="auto", exact=True).click()
    page.get_by_role("button", name="Delete").click()
    expect(page.locator("#content")).to_contain_text(f"{name}/2")
