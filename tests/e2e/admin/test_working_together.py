"""Stale pages, double clicks and deletions, where they rest on what a real browser does."""

from playwright.sync_api import expect

from tests.support import models
from tests.support.clients import new_name, ok
from tests.support.registry import move, uploaded


def open_record(page, kind, query, text):
    page.goto(f"/admin/models_app/{kind}/?q={query}")
    page.goto(page.get_by_role("link", name=text, exact=True).first.get_attribute("href"))


def press(page, button, clicks=1):
    with page.expect_navigation():
        page.get_by_role("button", name=button).first.click(click_count=clicks)


def test_a_stale_page_keeps_both_changes_and_a_double_click_acts_once(page, api):
    name = uploaded(api, "1", "2", "3")
    ok(move(api, name, "1", split={"version": "2", "percent": 10}))
    open_record(page, "alias", name, f"{name}/production")
    ok(move(api, name, "1"))
    page.locator("#id_version").select_option(label=f"{name}/3")
    press(page, "Save")
    expect(page.locator("#differences")).to_contain_text("split version")
    press(page, "Save", clicks=2)
    expect(page.locator(".messagelist")).to_contain_text("is at version 3, with no split")
    press(page, "Roll back", clicks=2)
    expect(page.locator(".messagelist")).to_contain_text("is at version 1")
    assert ok(api.get(f"/api/models/{name}/aliases/production"))["version"] == "1"


def test_an_upload_names_what_keep_versions_will_delete_before_it_is_sent(page, api, tmp_path):
    name = uploaded(api, "1", "2")
    ok(api.patch(f"/api/models/{name}", json={"keep_versions": 1}))
    models.write(tmp_path, {"model.onnx": models.times(3)})
    page.goto("/admin/models_app/version/add/")
    page.get_by_label("Model file").set_input_files(tmp_path / "model.onnx")
    page.get_by_label("Model name").fill(name)
    page.get_by_label(f"Delete the version {name}/2 for good").wait_for()
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#problems")).to_contain_text("Tick the box")

    page.get_by_label(f"Delete the version {name}/2 for good").check()
    ok(api.upload(name, models.times(4), "3"), 201)
    page.get_by_role("button", name="Save").click()
    page.get_by_label(f"Delete the version {name}/3 for good").check()
    page.get_by_role("button", name="Save").click()
    page.get_by_text(f"has deleted the version {name}/3").wait_for()
    assert ok(api.get(f"/api/models/{name}"))["versions"] == ["1", "4"]


def test_a_user_gets_a_new_password_and_is_deleted(page):
    def set_password(password, outcome):
        page.get_by_label("Password:").fill(password)
        page.get_by_label("Password confirmation").fill(password)
        press(page, "Save", clicks=2)
        expect(page.locator(".messagelist")).to_contain_text(outcome)

    name = new_name()
    page.goto("/admin/auth/user/add/")
    page.get_by_label("Username").fill(name)
    set_password("the first long one", f"The user {name} is saved")
    with page.expect_navigation():
        page.get_by_text("Reset password").click()
    set_password("the second long one", f"The password of {name} is changed")
    press(page, "Delete")
    expect(page.locator("#consequences")).to_contain_text(f"Every login of {name} ends")
    press(page, "Delete")
    expect(page.locator(".messagelist")).to_contain_text(f"The user {name} is deleted")
