"""What holds for all pages: they fit a phone, and outlast their login."""

from playwright.sync_api import expect

from tests.support import models
from tests.support.clients import new_name, ok
from tests.support.pages import log_in

# A fieldset cuts off what is too wide for it.
TOO_WIDE = """[...document.querySelectorAll("html, fieldset.module")]
    .some((each) => each.scrollWidth > each.clientWidth)"""


def released(api, page):
    """Opens version 2 of a model whose alias has moved to it, and returns the model's name."""
    name = api.serve(models.times(1))
    ok(api.upload(name, models.times(2), "2"), 201)
    for label in ("1", "2"):
        api.put(
            f"/api/models/{name}/aliases/production", json={"version": label}
        ).raise_for_status()
    page.goto(f"/admin/models_app/version/?q={name}")
    page.goto(page.get_by_role("link", name=f"{name}/2", exact=True).get_attribute("href"))
    return name


def test_pages_fit_a_phone_and_keep_their_menu(page, api):
    page.set_viewport_size({"width": 390, "height": 800})
    released(api, page)
    alias = page.get_by_role("link", name="Manage production").get_attribute("href")
    others = ("", "models_app/version/", "models_app/version/add/", "auth/user/1/change/")
    for url in (page.url, alias, *(f"/admin/{each}" for each in others)):
        page.goto(url)
        assert not page.evaluate(TOO_WIDE), url
        assert page.locator("#content").bounding_box()["width"] > 350, url
        assert page.locator("#nav-sidebar").get_by_role("link", name="Aliases").is_visible(), url


def test_the_menu_s_headings_lead_to_their_lists(page):
    for heading, entry in {"Registry": "Versions", "People": "Users"}.items():
        page.goto(page.get_by_role("link", name=heading, exact=True).get_attribute("href"))
        expect(page.locator("#content").get_by_role("link", name=entry)).to_be_visible()


def test_nothing_is_lost_when_the_login_has_ended(page, api, server, tmp_path):
    def press_and_log_in(button):
        page.context.clear_cookies()
        page.get_by_role("button", name=button).first.click()
        go_on = page.get_by_role("dialog").get_by_role("button", name="Continue")
        go_on.click()
        page.get_by_text("You are not logged in yet").wait_for()
        with page.expect_popup() as opened:
            page.get_by_role("link", name="Log in in a new tab").click()
        with opened.value as tab:
            tab.wait_for_load_state()
            log_in(tab, "admin", server.password)
            tab.get_by_role("heading", name="Overview").wait_for()
        go_on.click()

    name = released(api, page)
    page.get_by_label("Request", exact=True).fill('{"x": [2345]}')
    press_and_log_in("Run")
    page.locator("#answer").get_by_text("4690").wait_for()

    page.goto(page.get_by_role("link", name="Manage production").get_attribute("href"))
    with page.expect_navigation():
        press_and_log_in("Roll back")
    assert ok(api.run(name, {"x": [5]}, "production")) == {"y": [5]}

    name = new_name()
    models.write(tmp_path, {f"{name}.onnx": models.times(3)})
    page.goto("/admin/models_app/version/add/")
    page.get_by_label("Model file").set_input_files(tmp_path / f"{name}.onnx")
    press_and_log_in("Save")
    page.locator("#signature").wait_for()
    assert ok(api.run(name, {"x": [5]})) == {"y": [15]}
