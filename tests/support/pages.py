"""What a user does in the admin."""

from contextlib import contextmanager

from tests.support.clients import eventually


def log_in(page, user, password):
    page.goto("/admin/login/")
    page.get_by_label("Username").fill(user)
    page.get_by_label("Password").fill(password)
    page.get_by_role("button", name="Log in").click()
    page.wait_for_load_state()


@contextmanager
def logged_in(browser, url, user, password):
    """The test fails if a page asks another host for anything, or has a script error."""
    page, faults = browser.new_page(base_url=url), []
    page.set_default_timeout(60_000)
    page.on(
        "request",
        lambda request: (
            request.url.startswith((url, "data:", "blob:")) or faults.append(request.url)
        ),
    )
    page.on("pageerror", lambda error: faults.append(error))
    log_in(page, user, password)
    try:
        yield page
    finally:
        page.close()
    assert faults == []


def save(page):
    page.get_by_role("button", name="Save", exact=True).click()
    page.wait_for_load_state()


def reload_until(page, check):
    """Chromium refuses a reload while the page that a click opened is still taking over."""
    page.wait_for_load_state()
    eventually(lambda: page.reload() and check())


def upload(page, name, *paths, preset="auto"):
    page.goto("/admin/")
    page.get_by_role("link", name="Upload a model").click()
    page.get_by_label("Model file").set_input_files(paths)
    page.get_by_label("Model name").fill(name)
    page.get_by_label("Preset:").select_option(label=preset)
    save(page)
    page.locator("#signature, #problems p").first.wait_for()
