import pytest
from playwright.sync_api import expect

from tests.e2e.admin.test_people import add_user
from tests.support.clients import ok
from tests.support.images import GREEN
from tests.support.optimising import classifier_files, photos
from tests.support.pages import logged_in

pytestmark = pytest.mark.long


def choose(page, files):
    chosen = [{"name": name, "mimeType": "image/png", "buffer": files[name]} for name in files]
    page.get_by_label("Files").set_input_files(chosen)
    page.get_by_label("Callers at once").fill("2")
    page.get_by_label("Seconds a trial").fill("0.05")
    page.get_by_role("button", name="Start").click()


def test_a_user_optimises_a_version_on_photos_and_saves_a_row(browser, page, server, api):
    name = api.serve(classifier_files())
    page.goto(f"/admin/models_app/version/?q={name}")
    page.get_by_role("link", name=f"{name}/1", exact=True).click()
    page.get_by_role("link", name="Optimise").click()
    address = page.url
    choose(page, {"<b>.json": b" " * 3 * 2**20 + b"{}"})  # Other forms may not be this large.
    expect(page.locator(".errornote")).to_contain_text("'<b>.json': ")

    choose(page, {f"{at}.png": each for at, each in enumerate(photos(8))})
    expect(page.get_by_role("link", name="Cancel")).to_be_visible()
    expect(page.locator("#state")).to_have_text("done", timeout=280_000)
    expect(page.locator("#job")).to_contain_text("none of them among the 4 used for calibration")
    row = page.get_by_role("radio", name="static int8, as now")
    expect(page.get_by_role("row").filter(has=row)).to_contain_text("lossy")
    expect(page.get_by_role("row").filter(has=row)).to_contain_text("100%")
    page.get_by_role("button", name="Save the chosen row").click()
    expect(page.locator(".errornote")).to_have_text("Choose a row to save.")
    row.check()
    page.get_by_label("New version").fill("int8")
    page.get_by_role("button", name="Save the chosen row").click()
    expect(page.locator("#operators")).to_contain_text("QuantizeLinear", timeout=120_000)
    answer = ok(api.post(f"/api/sessions/{name}/int8?top=1", content=GREEN))
    assert answer["predictions"][0][0]["label"] == "green"

    with logged_in(browser, server.url, *add_user(page, "viewer")) as viewer:
        expect(viewer.locator("#served")).to_be_visible()
        viewer.goto(address)
        expect(viewer.locator("#state")).to_have_text("done")
        expect(viewer.locator("#content button")).to_have_count(0)
        assert viewer.request.get(f"{address}?end=delete").status == 403
    page.goto(address)
    page.get_by_role("link", name="Delete these results").click()
    page.get_by_role("button", name="Delete").click()
    expect(page.locator(".messagelist")).to_contain_text("is deleted, with its results")
    expect(page.locator("#job")).to_have_count(0)
