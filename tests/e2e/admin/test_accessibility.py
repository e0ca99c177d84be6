"""Every page passes axe's checks and fits its window, in both themes, on a desktop and a phone.

With ORTSITE_TEST_SCREENSHOTS set to a folder, each look at a page leaves a picture there.
"""

import os
from pathlib import Path

import pytest
from axe_playwright_python.base import AXE_SCRIPT

from benchmarks.servers import ortsite
from tests.e2e.admin import tour
from tests.support.clients import Api
from tests.support.pages import logged_in

DESKTOP, PHONE = 1280, 390
OF_COLOUR = {"runOnly": ["color-contrast", "link-in-text-block"]}
# Only colours depend on the theme, so each width needs all the rules just once.
LOOKS = [
    ("light", DESKTOP, {}),
    ("dark", DESKTOP, OF_COLOUR),
    ("dark", PHONE, {}),
    ("light", PHONE, OF_COLOUR),
]
VIOLATIONS = """async (options) => {
    await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
    const { violations } = await axe.run({ ...options, resultTypes: ["violations"] });
    return violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.target}`));
}"""
# A fieldset cuts off what is too wide for it. On a desktop, even a table must not need scrolling.
TOO_WIDE = """(parts) => [...document.querySelectorAll(parts)]
    .filter((each) => each.scrollWidth > each.clientWidth + 1)
    .map((each) => `too wide: ${each.localName}#${each.id}.${each.className}`)"""
FITTING = {PHONE: "html, fieldset.module, .form-row", DESKTOP: "html, .form-row, .card, .results"}
KINDS = ["changelist", "add", "change", "delete", "history"]


@pytest.fixture(scope="module")
def stocked(tmp_path_factory, new_database):
    data = tmp_path_factory.mktemp("tour") / "data"
    with (
        ortsite(data, "--processes", "1", environment=new_database()) as server,
        Api(server.url, server.key) as server.api,
    ):
        tour.stock(server.api)
        yield server


@pytest.fixture
def page(browser, stocked):
    with logged_in(browser, stocked.url, "admin", stocked.password) as page:
        # The overview would be replaced while axe is reading it.
        page.route("**/live.js", lambda route: route.fulfill(body=""))
        yield page


def faults_of(page, name, looks=LOOKS):
    page.wait_for_load_state()
    page.evaluate(AXE_SCRIPT)
    page.add_style_tag(content="* { transition: none !important }")
    page.mouse.move(0, 0)
    found = []
    for theme, width, options in looks:
        page.emulate_media(color_scheme=theme)
        page.set_viewport_size({"width": width, "height": 800})
        faults = page.evaluate(VIOLATIONS, options) + page.evaluate(TOO_WIDE, FITTING[width])
        found += [f"{name} ({theme}, {width} px): {each}" for each in faults]
        if folder := os.environ.get("ORTSITE_TEST_SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{name}-{theme}-{width}.png"), full_page=True)
    page.set_viewport_size({"width": DESKTOP, "height": 800})
    return found


def check(page, stops, looks=LOOKS):
    seen = {name: faults_of(page, name, looks) for name in stops}
    assert seen
    faults = [each for found in seen.values() for each in found]
    assert not faults, "\n".join(faults)


def test_the_overview_and_a_version(page):
    stops = tour.routes(page, "^index$|version_change$")
    check(page, stops, LOOKS[::2])


@pytest.mark.long
def test_a_fault_would_be_found(page):
    page.set_content('<p style="width: 2000px; color: #eee">Pale</p>')
    found = " ".join(faults_of(page, "pale", LOOKS[:1]))
    assert "color-contrast" in found
    assert "too wide" in found


@pytest.mark.long
@pytest.mark.parametrize("kind", [*KINDS, "other"])
def test_every_route(page, kind):
    pattern = f"_{kind}$" if kind in KINDS else f"^(?!.*_({'|'.join(KINDS)})$)"
    check(page, tour.routes(page, pattern))


@pytest.mark.long
@pytest.mark.parametrize("scene", tour.SCENES)
def test_every_state(page, stocked, scene):
    check(page, scene(page, stocked.api))
