"""What deletes, stops or resets says so before and after, and nothing else changes anything."""

import json
import re

from django.contrib.auth.models import Group, User

from models_app.models import Alias, Change, Example, Model, Preset, Session, Usage, Version
from tests.support import models
from tests.support.clients import Api, eventually, new_name, ok
from tests.support.forms import Page
from tests.support.registry import move, uploaded

UPLOAD = "/admin/models_app/version/add/"
PRUNING = "/admin/models_app/version/pruning/"


def labels(api, name):
    return "".join(ok(api.get(f"/api/models/{name}"))["versions"])


def test_saving_an_unchanged_form_changes_nothing(admin, api):
    name, text = uploaded(api, "1"), " two\nlines "
    entries = {"config_entries": {"session.disable_prepacking": "true"}}
    preset = api.preset(description=text, session_options=entries)
    stored = ok(api.get(f"/api/presets/{preset}"))
    ok(api.patch(f"/api/models/{name}", json={"description": text}))
    ok(api.patch(f"/api/models/{name}/versions/1", json={"description": text}))
    ok(api.put(f"/api/models/{name}/examples/a", json={"inputs": {"x": [1]}}), 201)
    version, last = Version.objects.get(model__name=name), Change.objects.first()
    preset, model = Preset.objects.get(name=preset), version.model
    records = preset, model, version.session, model.aliases.get(), model.examples.get()
    pages = [Page.of(admin, each) for each in records]
    for page in (*pages, Page.of(admin, version, "notes"), Page.of(admin, version, "settings")):
        assert "Nothing was changed" in page.submit().text
    assert Change.objects.first() == last

    pages[0].submit(device="cpu")
    assert ok(api.get(f"/api/presets/{preset}")) == stored | {"device": "cpu"}


def test_the_same_file_is_already_there_and_keeps_its_preset(admin, api):
    name = api.serve(models.times(1), preset="cpu")
    last, files = Change.objects.first(), {"upload": ("model.onnx", models.times(1))}
    page = Page.open(admin, UPLOAD).submit(name=name, version="1", files=files)
    assert "is already there" in page.text
    assert Change.objects.first() == last


def test_a_stopped_version_keeps_its_settings_and_its_history(admin, api):
    name = uploaded(api, "1", "2")
    ok(api.delete(f"/api/sessions/{name}/2"))
    ok(api.create(name, "2", preset="cpu", input_shape={"x": [1]}))
    ok(api.run(name, {"x": [1]}, "2"))
    session = Session.objects.get(version__model__name=name, version__label="2")
    version = session.version
    assert "is stopped" in Page.of(admin, session, "delete").submit().text
    eventually(Usage.objects.filter(version=version, requests__gt=0).exists)
    assert 'id="traffic"' in Page.of(admin, version).html

    page = Page.open(admin, f"/admin/models_app/session/add/?version={version.pk}").submit()
    assert "is served, with the preset cpu" in page.text
    assert ok(api.get(f"/api/sessions/{name}/2"))["inputs"] == {"x": "float32[1]"}


def test_keep_versions_names_what_it_will_delete_and_what_it_has(admin, api):
    name = uploaded(api, *"12345")
    ok(move(api, name, "1", split={"version": "2", "percent": 10}))
    page = Page.of(admin, Model.objects.get(name=name)).submit(keep_versions="2")
    assert f"Delete the version {name}/3 for good" in page.text
    page = page.submit(keep_versions="1", consent=page.boxes["consent"])
    assert f"Delete the versions {name}/3, {name}/4 for good" in page.text
    assert labels(api, name) == "12345"
    page = page.submit(consent=page.boxes["consent"])
    assert f"has deleted the versions {name}/3, {name}/4" in page.text

    page = Page.of(admin, Alias.objects.get(model__name=name)).submit(end="split")
    assert labels(api, name) == "125"
    assert f"deleted the version {name}/2" in page.submit(consent=page.boxes["consent"]).text

    files = {"upload": ("model.onnx", models.times(6))}
    page = Page.open(admin, UPLOAD).submit(name=name, files=files)
    assert "Nothing is saved yet" in page.text
    asked = admin.get(PRUNING, params={"name": name}).text
    assert f"Delete the version {name}/5 for good" in asked
    assert labels(api, name) == "15"
    consent = re.search(r'name="consent" value="(\w+)"', asked)[1]
    assert f"deleted the version {name}/5" in page.submit(files=files, consent=consent).text
    assert labels(api, name) == "16"


def test_an_alias_shows_its_splits_figures_and_why_its_shadow_fails(admin, api):
    name = uploaded(api, "1", "2")
    ok(api.upload(name, models.identity(models.INT64), "3"), 201)
    shares = {"version": "2", "percent": 0.001}, {"version": "3", "percent": 100}
    ok(api.run(name, {"x": [1]}, "2"))
    ok(move(api, name, "1", split=shares[0], shadow=shares[1]))

    def shows_both():
        ok(api.run(name, {"x": [4.5]}, "production"))
        text = Page.of(admin, Alias.objects.get(model__name=name)).text
        return "It last failed with" in text and re.search(r" 2 [1-9] 0 ", text) and text

    assert "4.5" not in eventually(shows_both).partition("It last failed with")[2]

    def listed():
        return Page.open(admin, f"/admin/models_app/alias/?q={name}").text

    assert re.search(r"0.001% to 2 100% on 3 \d+ failed", listed())
    assert api.run(name, {}, "2").status_code == 400
    eventually(lambda: re.search(r"0.001% to 2 [\d.]+% errors", listed()))
    ok(move(api, name, "1"))


def test_a_confirmation_says_what_will_follow(admin, api):
    name = uploaded(api, "1", "2")
    first = Version.objects.get(model__name=name, label="1")
    page = Page.of(admin, first.session, "delete")
    assert "production sends it traffic" in page.text
    page.submit()
    ok(api.run(name, {"x": [1]}))
    ok(move(api, name, "2"))
    assert "no way back" in Page.of(admin, first.session, "delete").text
    page = Page.of(admin, first.model.aliases.get(), "delete")
    assert "calls that name no version" in page.text
    assert "way back to version 1 is forgotten" in page.text


def test_an_examples_check_is_changed_whatever_production_now_takes(admin, api):
    name = uploaded(api, "1")
    ok(api.put(f"/api/models/{name}/examples/a", json={"inputs": {"x": [1]}}), 201)
    ok(api.upload(name, models.scikit_learn_default(), "2"), 201)
    ok(move(api, name, "2", override=["signature", "examples"]))
    example = Example.objects.get(model__name=name)
    assert "has a label" in Page.of(admin, example).submit(rule="label").text
    assert "is saved" in Page.of(admin, example).submit(rule="exact").text


def test_a_key_for_no_model_or_a_misspelt_one_is_queried(admin, api):
    page = Page.open(admin, "/admin/models_app/apikey/add/").submit(name=new_name(), models=",")
    assert "names no model" in page.text
    name = uploaded(api, "1")
    page = page.submit(models=f"{name}x")
    assert f"did you mean '{name}'" in page.text
    assert "Copy it now" in page.submit(consent=page.boxes["consent"]).text


def test_a_viewer_sees_no_changes_of_people_and_no_names_of_keys(admin, api, site):
    viewer = User.objects.create_user(new_name(), "a@example.com", "a password", is_staff=True)
    viewer.groups.set(Group.objects.filter(name="viewer"))
    Page.of(admin, viewer).submit(first_name="Ada")
    of_user, name = Change.objects.first(), uploaded(api, "1")
    of_alias, changes = Change.objects.first(), "/admin/models_app/change/"
    site.new_key("read")
    with Api(site.url) as client:
        assert client.log_in(viewer.username, "a password")
        pages = Page.open(client, "/admin/"), Page.open(client, changes), Page.of(client, of_alias)
        for page in pages:
            assert f"{name}/production" in page.text
            assert "an API key" in page.text
            assert "(ort_" not in page.html
            assert "change user" not in page.html.lower()
        assert "example.com" not in Page.of(client, of_user).html
        assert name not in Page.open(client, f"{changes}?q={site.key[:12]}").text
        assert client.get(f"{changes}?actor__contains=ort_").status_code == 400
    assert "example.com" in Page.of(admin, of_user).text
    assert site.key[:12] in Page.of(admin, of_alias).text


def test_deleting_a_preset_names_the_stopped_versions_that_would_lose_it(admin, api):
    name, preset = uploaded(api, "1", "2"), api.preset()
    ok(api.patch(f"/api/models/{name}/versions/2", json={"preset": preset}))
    ok(api.delete(f"/api/sessions/{name}/2"))
    page = Page.of(admin, Preset.objects.get(name=preset), "delete")
    assert f"last used by the stopped version {name}/2" in page.text


def test_the_pipeline_editor_asks_about_keep_versions_unless_it_adds_nothing(admin, api):
    step, name = uploaded(api, "1", "2"), new_name()

    def save(label):
        steps = [{"model": step, "version": label, "inputs": {"x": "x"}, "outputs": {"y": "y"}}]
        definition = json.dumps({"inputs": ["x"], "outputs": ["y"], "steps": steps}, indent=1)
        page = Page.open(admin, "/admin/models_app/version/pipeline/")
        return page.submit(name=name, definition=definition.replace("\n", "\r\n"))

    for label in "12":
        assert "is served" in save(label).text
    ok(api.patch(f"/api/models/{name}", json={"keep_versions": 1}))
    assert "there already" in save("2").text
    page = save("1")
    assert f"Delete the version {name}/2 for good" in page.text
    assert f"deleted the version {name}/2" in page.submit(consent=page.boxes["consent"]).text
