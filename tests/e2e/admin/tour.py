"""Takes a browser through the admin. Each scene yields a name whenever there is a page to look at.

The server is the tour's own, and `stock` fills it first, so its first records are churn's.
"""

import re

from django.contrib import admin
from playwright.sync_api import expect

from tests.e2e.admin.test_people import add_user
from tests.support import detectors, heads, models, optimising, pipelines, releases
from tests.support.clients import ok
from tests.support.images import GREEN
from tests.support.pages import log_in, reload_until, save
from tests.support.registry import move

LONG = "customerchurn" * 9
VERSIONS = "/admin/models_app/version"
ALIAS = "/admin/models_app/alias/1/change/"
ROWS = {"x": [[-0.5], [0.3], [0.9]]}
# These give scripts, downloads, redirects and pieces of pages.
NOT_PAGES = re.compile(r"jsi18n|token|autocomplete|view_on_site|.*_(files|pruning)")


def stock(api):
    for label, threshold in {"1": 0, "2": 0.05, "3": 0.6, LONG: 0.1}.items():
        ok(api.upload("churn", models.classifier(threshold), label), 201)
    ok(api.put("/api/models/churn/examples/rows", json={"inputs": ROWS}), 201)
    shares = {"split": {"version": LONG, "percent": 10}, "shadow": {"version": "1", "percent": 100}}
    ok(api.put("/api/models/churn/aliases/production", json={"version": "2", **shares}))
    notes = {"description": LONG, "tags": {"commit": LONG}, "metrics": {"auc": 0.93}}
    ok(api.patch("/api/models/churn/versions/1", json=notes))
    ok(api.upload(LONG, models.times(2)), 201)
    ok(api.post("/api/keys", json={"name": LONG[:60], "scope": "infer"}), 201)
    for body in (*[ROWS] * 20, {"x": "?"}):
        api.run("churn", body, "production")


def addresses():
    """Yields each route's name, and its address for the first record of its kind."""

    def walk(routes, prefix):
        for route in routes:
            path = prefix + str(route.pattern)
            if hasattr(route, "url_patterns"):
                yield from walk(route.url_patterns, path)
            elif route.name and not NOT_PAGES.fullmatch(route.name):
                path = re.sub(r"\^\(\?P<app_label>.*", "models_app/", path)
                yield route.name, re.sub("<[^>]+>", "1", path)

    return walk(admin.site.get_urls(), "/admin/")


def routes(page, part):
    for name, address in addresses():
        if re.search(part, name) and page.request.get(address).status != 405:
            # One that is refused would only show the same error page again.
            assert page.goto(address).status in (200, 403), address
            if not page.locator("#error").count():
                yield name


def press(page, button):
    with page.expect_navigation():
        page.get_by_role("button", name=button).first.click()


def open_version(page, name, label="1"):
    page.goto(f"{VERSIONS}/?q={name}")
    page.goto(page.get_by_role("link", name=f"{name}/{label}", exact=True).get_attribute("href"))


def answered(page):
    page.locator("#answer").get_by_text("in the server").wait_for()


def releasing(page, api):
    page.goto(f"{ALIAS}?version=3")
    save(page)
    page.locator(".finding").first.wait_for()
    yield "failed check"
    page.goto("/admin/models_app/model/1/change/")
    page.get_by_label("Keep versions").fill("1")
    save(page)
    page.locator("#consent").wait_for()
    yield "consent"
    page.goto("/admin/models_app/model/1/change/")
    ok(api.patch("/api/models/churn", json={"description": LONG}))
    page.get_by_label("Description").fill("Who will leave")
    save(page)
    page.locator("#conflict").wait_for()
    yield "conflict"
    save(page)
    page.locator(".messagelist").wait_for()
    yield "saved"
    page.goto("/admin/models_app/model/1/compare/")
    press(page, "Compare")
    yield "comparison"
    page.goto("/admin/models_app/apikey/add/")
    save(page)
    page.locator(".errorlist").wait_for()
    yield "form with errors"
    page.get_by_label("Name:").fill("ci")
    save(page)
    page.locator("#secret").wait_for()
    yield "new key"
    page.goto(f"{VERSIONS}/?q=nothing&state=served")
    yield "empty list"
    page.goto(f"{VERSIONS}/add/")
    file = {"name": f"{LONG}.onnx", "mimeType": "text/plain", "buffer": b"no model"}
    page.get_by_label("Model file").set_input_files(file)
    save(page)
    page.locator("#problems p").wait_for()
    yield "refused upload"


def tasks(page, api):
    texts = {
        "classes": (heads.moods(), "g g c"),
        "rerank": (heads.reranker(), "q\nz\na a"),
        "entities": (heads.tagger(), "o p q o l"),
        "embedding": (releases.embedder(), "a b"),
    }
    for name, (files, text) in texts.items():
        ok(api.upload(name, models.zipped(files)), 201)
        open_version(page, name)
        page.locator("#playground textarea").first.fill(text)
        page.keyboard.press("Control+Enter")
        answered(page)
        yield name
    page.get_by_role("link", name="state the settings").click()
    page.locator("#stating").wait_for()
    yield "settings of a task"
    boxes = {"model.onnx": detectors.yolo(), "labels.txt": "red\ngreen\nblue"}
    for name, files, photo in (
        ("image", releases.photo_classifier(), GREEN),
        ("detection", boxes, releases.PHOTO),
    ):
        ok(api.upload(name, models.zipped(files)), 201)
        open_version(page, name)
        file = {"name": "photo.png", "mimeType": "image/png", "buffer": photo}
        page.locator("#playground [type=file]").set_input_files(file)
        answered(page)
        yield name


def troubles(page, api):
    files = {"model.onnx": models.mean_colour(), "imagenet_classes.txt": "red\ngreen\nblue"}
    ok(api.upload("hinted", models.zipped(files)), 201)
    ok(api.upload("hinted", models.identity(models.INT64), "2"), 201)
    open_version(page, "hinted")
    page.locator("#hints").wait_for()
    yield "hints"
    api.delete("/api/sessions/hinted/2").raise_for_status()
    open_version(page, "hinted", "2")
    yield "stopped version"
    ok(api.upload("shadowed", models.times(1)), 201)
    ok(api.upload("shadowed", models.identity(models.INT64), "2"), 201)
    ok(move(api, "shadowed", "1", shadow={"version": "2", "percent": 100}))

    def has_failed():
        ok(api.run("shadowed", {"x": [4.5]}, "production"))
        return page.locator(".badge.bad").count()

    page.goto("/admin/models_app/alias/?q=shadowed")
    reload_until(page, has_failed)
    yield "failing shadow"


def tables_and_pipelines(page, api):
    content, _, frame = models.churn()
    ok(api.upload("table", content), 201)
    open_version(page, "table")
    page.get_by_label("calls", exact=True).fill("many")
    page.get_by_role("button", name="Run this row").click()
    page.locator("#answer .errornote").wait_for()
    file = {"name": "may.csv", "mimeType": "text/csv", "buffer": frame.to_csv().encode()}
    page.get_by_label("File to score").set_input_files(file)
    page.locator("#scored a").wait_for()
    yield "refused row and scored file"
    ok(api.upload("minus", pipelines.subtracting()), 201)
    ok(pipelines.put(api, "diamond", pipelines.diamond(LONG, LONG, "minus")), 201)
    ok(api.run("diamond", {"x": [1]}))
    open_version(page, "diamond")
    page.get_by_role("button", name="Run", exact=True).click()
    answered(page)
    yield "pipeline"
    page.get_by_role("link", name="Edit as a new version").click()
    expect(page.locator(".step")).to_have_count(3)
    yield "pipeline editor"


def optimisation(page, api):
    ok(api.upload("photos", optimising.classifier_files()), 201)
    open_version(page, "photos")
    page.get_by_role("link", name="Optimise").click()
    photos = enumerate(optimising.photos(8))
    files = [{"name": f"{at}.png", "mimeType": "image/png", "buffer": each} for at, each in photos]
    page.get_by_label("Files").set_input_files(files)
    page.get_by_label("Seconds a trial").fill("0.05")
    # Without its script, the page stays as it is while it is looked at.
    page.route("**/optimise.js", lambda route: route.fulfill(body=""))
    press(page, "Start")
    yield "optimising"
    (job,) = ok(api.get("/api/models/photos/optimisations"))
    optimising.once(api, job)
    reload_until(page, lambda: page.locator("#state").inner_text() == "done")
    yield "optimised"
    page.goto(page.url.partition("?")[0] + f"?job={job['id']}&end=delete")
    yield "deleting results"


def dead_ends(page, api):
    page.goto("/admin/nothing/")
    yield "404"
    viewer = add_user(page, "viewer")
    page.goto(ALIAS)
    page.evaluate("document.getElementsByName('csrfmiddlewaretoken')[0].value = ''")
    with page.expect_navigation():
        page.evaluate("document.getElementById('logout-form').submit()")
    yield "no token"
    page.goto(ALIAS)
    page.context.clear_cookies()
    page.get_by_role("button", name="Roll back").click()
    page.get_by_role("dialog").get_by_role("button", name="Continue").click()
    yield "login ended"
    page.goto("/admin/login/")
    yield "login"
    log_in(page, "nobody", "wrong")
    yield "wrong password"
    for _ in range(5):
        log_in(page, "nobody", "wrong")
    yield "locked out"
    log_in(page, *viewer)
    page.goto(ALIAS)
    yield "alias, to a viewer"
    page.goto("/admin/auth/user/")
    yield "403"
    page.goto("/admin/")
    press(page, "Log out")
    yield "logged out"


SCENES = [releasing, tasks, troubles, tables_and_pipelines, optimisation, dead_ends]
