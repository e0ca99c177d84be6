from playwright.sync_api import expect

from tests.support.clients import Api, eventually, new_name, ok, refused
from tests.support.pages import save


def test_a_key_is_shown_once_and_revoking_or_expiry_ends_it(page, server):
    def create(name, expiry=""):
        page.goto("/admin/models_app/apikey/add/")
        page.get_by_label("Name:").fill(name)
        page.locator("#id_expires_at_0").fill(expiry)
        page.locator("#id_expires_at_1").fill(expiry and "00:00")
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
        eventually(
            lambda: page.reload() and "20" in page.locator(".field-last_used_at").inner_text()
        )
        page.get_by_role("link", name="Revoke").click()
        page.get_by_role("button", name="Revoke").click()
        expect(page.locator(".messagelist")).to_contain_text("is revoked")
        refused(caller.get("/api/sessions"), 401, "revoked")
    assert page.request.get("/api/sessions").status == 401  # The APIs take no cookie.
