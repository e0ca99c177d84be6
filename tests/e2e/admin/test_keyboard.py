"""The admin's jobs are done with keys alone. The focus always shows, and results are announced."""

import pytest
from playwright.sync_api import expect

from tests.e2e.admin.test_any_page import released
from tests.support import models
from tests.support.clients import new_name, ok

MOST_STOPS = 150
STOP = """(wanted) => {
    const here = document.activeElement;
    const { outlineStyle, outlineWidth } = getComputedStyle(here);
    const hasRing = outlineStyle !== "none" && parseFloat(outlineWidth) >= 2;
    const shows = hasRing && here.checkVisibility();
    return [here === wanted, shows || here === document.body, here.cloneNode().outerHTML];
}"""
ANNOUNCED = "[aria-live], [role=alert], :focus"


def tab_to(page, control):
    page.wait_for_load_state()
    wanted = control.element_handle()
    for _ in range(MOST_STOPS):
        page.keyboard.press("Tab")
        is_there, shows, stop = page.evaluate(STOP, wanted)
        assert shows, f"the focus does not show on {stop}"
        if is_there:
            return
    pytest.fail(f"Tab does not reach {control}")


def use(page, role, name, key="Enter"):
    tab_to(page, page.get_by_role(role, name=name, exact=True).first)
    page.keyboard.press(key)


def follow(page, role, name, key="Enter"):
    with page.expect_navigation():
        use(page, role, name, key)


def expect_announced(page, text):
    expect(page.locator(ANNOUNCED).filter(has_text=text).first).to_be_visible(timeout=60_000)


def test_a_model_is_uploaded_run_and_its_call_copied(page, tmp_path):
    name = new_name()
    models.write(tmp_path, {f"{name}.onnx": models.times(2), "broken.onnx": b"?"})
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    # Playwright takes a moment to start catching choosers, and a key press would outrun it.
    page.on("filechooser", lambda chooser: None)
    page.goto("/admin/models_app/version/add/")
    expect(page.get_by_label("Model file")).to_be_focused()
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Space")
    chooser.value.set_files([tmp_path / f"{name}.onnx", tmp_path / "broken.onnx"])
    expect_announced(page, "broken.onnx")
    use(page, "button", "Save")
    expect(page.locator("#problems:focus")).to_contain_text("broken.onnx", timeout=60_000)
    use(page, "button", "Remove broken.onnx")
    follow(page, "button", "Save")
    expect(page.locator(":focus")).to_contain_text(f"{name}/1 is served")

    use(page, "textbox", "Request", "Control+A")
    page.keyboard.type('{"x": [2345]}')
    use(page, "button", "Run")
    expect_announced(page, "4690")
    expect(page.get_by_role("button", name="Run", exact=True)).to_be_focused()
    use(page, "button", "Save as an example")
    expect_announced(page, "Saved as example-1")

    tab_to(page, page.locator("summary", has_text="Python"))
    page.keyboard.press("Enter")
    use(page, "button", "Copy", "Space")
    expect_announced(page, "Copied")
    assert page.evaluate("navigator.clipboard.readText()") == page.locator("#Python").text_content()


@pytest.mark.long
def test_an_alias_is_rolled_back_moved_and_deleted(page, api):
    name = released(api, page)
    use(page, "link", "Skip to main content")
    follow(page, "link", "Manage production")
    follow(page, "button", "Roll back to 1")
    expect(page.locator(":focus")).to_contain_text("is at version 1")
    tab_to(page, page.locator("#id_version"))
    page.keyboard.press("ArrowUp")
    follow(page, "button", "Save")
    expect(page.locator(":focus")).to_contain_text("is at version 2")
    assert ok(api.run(name, {"x": [5]}, "production")) == {"y": [10]}
    follow(page, "button", "Delete", "Space")
    follow(page, "button", "Delete", "Space")
    expect(page.locator(":focus")).to_contain_text("is deleted")


@pytest.mark.long
@pytest.mark.parametrize("width", [1280, 390])
def test_the_menu_the_tabs_and_the_dialog(page, api, width):
    page.set_viewport_size({"width": width, "height": 800})
    released(api, page)
    follow(page, "link", "Last week")
    expect(page.locator(".tabs [aria-current]")).to_have_text("Last week")
    follow(page, "link", "Manage production")
    cookies = page.context.cookies()
    page.context.clear_cookies()
    use(page, "button", "Roll back to 1")
    expect(page.get_by_role("dialog").locator(":focus")).to_be_visible()
    use(page, "button", "Continue")
    expect_announced(page, "not logged in yet")
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Roll back to 1")).to_be_focused()
    page.context.add_cookies(cookies)
    follow(page, "link", "Presets")
    expect(page.locator("h1")).to_have_text("Presets")


@pytest.mark.long
def test_the_focus_stays_when_a_part_of_the_page_is_drawn_anew(page, api):
    name = api.serve(models.times(2))
    page.goto("/admin/models_app/version/pipeline/")
    tab_to(page, page.get_by_label("Model of the next step"))
    page.keyboard.type(name)
    use(page, "button", "Add a step")
    expect_announced(page, "Callers send")
    version = page.get_by_label("Step 1, version")
    tab_to(page, version)
    page.keyboard.press("End")
    expect(page.locator("#editor")).to_have_attribute("aria-busy", "false")
    expect(version).to_be_focused()
    tab_to(page, page.get_by_role("button", name="Remove step 1"))
    page.keyboard.press("Enter")
    expect(page.get_by_label("Model of the next step")).to_be_focused()

    page.clock.install()
    page.goto("/admin/")
    tab = page.get_by_role("link", name="Last day")
    tab_to(page, tab)
    shown = page.locator("#live").element_handle()
    page.clock.fast_forward(10_000)
    shown.wait_for_element_state("hidden")
    expect(tab).to_be_focused()
