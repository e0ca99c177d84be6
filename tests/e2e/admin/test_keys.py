from playwright.sync_api import expect

from tests.support import models
from tests.support.clients import Api, new_name, ok, refused
from tests.support.pages import reload_until, save


def test_a_key_is_shown_once_and_revoking_or_expiry_ends_it(page, server):
    def create(name, expiry=""):
        page.goto("/admin/models_app/apikey/add/")
        page.get_by_label("Name:").fill(name)
        page.locator("#id_expires_at_0").fill(expiry)
        page.locator("#id_expires_at_1").fill(expiry and "00:00")
        save(page)
        if expiry:
            expect(page.locator(".errorlist")).to_contain_text("would have expired")
            page.get_by_label("Make the key anyway").check()
            save(page)
        return page.locator("#secret").inner_text()

    name = new_name()
    with (
        Api(server.url, create("old", "2020-01-01")) as expired,
        Api(server.url, create(name)) as caller,
    ):
        refused(expired.get("/api/sessions"), 401, "expired")
        ok(caller.get("/api/sessions"))
        page.get_by_role("link", name="Done").click()
        page.get_by_role("link", name=name, exact=True).click()
        assert caller.key not in page.content()
        reload_until(page, lambda: "20" in page.locator(".field-last_used_at").inner_text())
        page.get_by_role("button", name="Revoke").click()
        page.get_by_role("button", name="Revoke").click()
        expect(page.locator(".messagelist")).to_contain_text("is revoked")
        refused(caller.get("/api/sessions"), 401, "revoked")
    assert page.request.get("/api/sessions").status == 401  # The APIs take no cookie.


def test_a_double_click_and_a_reload_make_one_key(page, api):
    name = new_name()
    page.goto("/admin/models_app/apikey/add/")
    page.get_by_label("Name:").fill(name)
    page.get_by_role("button", name="Save", exact=True).dblclick()
    page.locator("#secret, .messagelist").wait_for()
    reload_until(page, lambda: page.get_by_text("done already").count())
    assert len(ok(api.get(f"/api/keys?name={name}"))) == 1


def test_limits_are_set_and_changed_and_usage_shows(page, server, api):
    name, model = new_name(), api.serve(models.times(2))
    page.goto("/admin/models_app/apikey/add/")
    page.get_by_label("Name:").fill(name)
    page.get_by_label("Requests per minute").fill("3")
    save(page)
    with Api(server.url, page.locator("#secret").inner_text()) as caller:
        bodies = [{"x": [1]}, {"x": [1]}, {}, {"x": [1]}, {"x": [1]}]
        assert [caller.run(model, each).status_code for each in bodies] == [200, 200, 400, 429, 429]
        page.get_by_role("link", name="Done").click()
        row = page.locator("tr", has=page.get_by_role("link", name=name, exact=True))
        reload_until(page, lambda: row.locator(".field-refusals").inner_text() == "2")
        expect(row.locator(".field-requests")).to_have_text("5")
        expect(row.locator(".field-limits")).to_have_text("3 a minute")

        row.get_by_role("link").click()
        expect(page.locator(".tiles b")).to_have_text(["5", "1", "2"])
        assert page.locator("#limited rect.errors").count()
        # Someone else sets the other limit while this page is open, and saving does not undo that.
        path = f"/api/keys/{caller.key[:12]}"
        ok(api.patch(path, json={"max_concurrent": 7}))
        page.get_by_label("Requests per minute").fill("")
        save(page)
        expect(page.locator("#differences")).to_contain_text("max_concurrent")
        expect(page.get_by_label("Calls at once")).to_have_value("7")
        save(page)
        expect(row.locator(".field-limits")).to_have_text("7 at once")
        ok(caller.run(model, {"x": [1]}))
