"""A form acts only on the state that its page showed, and only once."""

import re
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
from django.contrib.auth.models import Group, Permission, User

from inference.api.http.messages import BINARY
from inference.operations import aliases
from inference.operations.sessions import serving
from models_app.models import Alias, ApiKey, Change, Example, Model, Preset, Session, Version
from tests.support import models, registry
from tests.support.clients import new_name, ok, refused
from tests.support.forms import Page
from tests.support.registry import move, uploaded

STALE = "has changed since"
REPEATED = "done already"


def version(name, label):
    return Version.objects.get(model__name=name, label=label)


def production(name):
    return Alias.objects.get(model__name=name, name="production")


def test_a_stale_model_page_deletes_nothing_even_when_it_is_saved_again(admin, api):
    name = uploaded(api, "1")
    path = f"/api/models/{name}"
    ok(api.patch(path, json={"keep_versions": 1}))
    page = Page.of(admin, Model.objects.get(name=name))
    ok(api.patch(path, json={"keep_versions": None}))
    for label in "234":
        ok(api.upload(name, models.times(2), label), 201)

    page = page.submit(description="mine")
    assert STALE in page.text
    assert 'keep_versions 1 none version 2 none "upload"' in page.text.replace("version 1 ", "")
    assert (page.values["description"], page.values["keep_versions"]) == ("mine", "")
    assert ok(api.get(path))["description"] == ""
    page.submit()
    model = ok(api.get(path))
    assert (model["description"], model["keep_versions"]) == ("mine", None)
    assert model["versions"] == ["1", "2", "3", "4"]


def test_a_refused_form_still_stands_for_what_it_first_showed(admin, api):
    name = uploaded(api, "1", "2", "3")
    ok(move(api, name, "1", split={"version": "2", "percent": 10}))
    page = Page.of(admin, production(name)).submit(shadow=version(name, "1").pk)
    assert "another version" in page.text
    ok(move(api, name, "1"))
    page = page.submit(shadow=version(name, "3").pk)
    assert 'split version "2" none' in page.text
    assert "with no split and a shadow of 10% to version 3" in page.submit().text


@pytest.mark.parametrize("kind", ["preset", "key", "example", "session", "notes", "settings"])
def test_every_form_keeps_both_what_was_typed_and_what_someone_else_did(admin, api, site, kind):
    name = uploaded(api, "1")
    path, view = f"/api/models/{name}/versions/1", "change"
    if kind == "preset":
        record = Preset.objects.get(name=api.preset())
        path, theirs, mine = f"/api/presets/{record}", {"device": "cpu"}, {"description": "a"}
    elif kind == "key":
        record = ApiKey.objects.get(prefix=site.new_key("infer")[:12])
        path, theirs = f"/api/keys/{record.prefix}", {"max_concurrent": 7}
        mine = {"requests_per_minute": "3"}
    elif kind == "example":
        path, theirs = f"/api/models/{name}/examples/a", {"inputs": {"x": [1]}, "tolerance": 0.5}
        ok(api.put(path, json={"inputs": {"x": [1]}}), 201)
        record, mine = Example.objects.get(model__name=name), {"rule": "exact"}
    elif kind == "session":
        record, theirs = Session.objects.get(version__model__name=name), {"preset": "cpu"}
        mine = {"preset": str(Preset.objects.get(name=api.preset()).pk)}
    elif kind == "notes":
        record, view = version(name, "1"), kind
        theirs, mine = {"tags": {"job": "7"}}, {"tags": "by=me"}
    else:
        name = api.serve(models.scikit_learn_default())
        record, view, path = version(name, "1"), kind, f"/api/models/{name}/versions/1"
        theirs, mine = {"table": {"columns": [*"abcd"]}}, {"table-columns": "e\r\nf\r\ng\r\nh"}
    page = Page.of(admin, record, view)
    after = ok(api.request("PUT" if kind == "example" else "PATCH", path, json=theirs))
    last = Change.objects.first()

    page = page.submit(**mine)
    assert STALE in page.text
    assert "It is now" in page.text
    assert mine.items() <= page.values.items()
    assert Change.objects.first() == last
    assert STALE not in page.submit().text
    saved = ok(api.get(path))
    assert saved != after
    assert Change.objects.first() != last
    for field in theirs.keys() - mine.keys() - {"inputs", "table"}:
        assert saved[field] == after[field]
    if kind == "notes":
        assert saved["tags"] == {"by": "me", "job": "7"}


def test_a_stale_page_gives_no_role_back(admin):
    user = User.objects.create_user(new_name(), is_staff=True)
    viewer, publisher = (Group.objects.get(name=each) for each in ("viewer", "publisher"))
    user.groups.set([publisher])
    page, last = Page.of(admin, user), Change.objects.first()
    page.submit()
    assert Change.objects.first() == last
    Page.of(admin, user).submit(groups=[viewer.pk], is_active=[])

    page = page.submit(first_name="Ada")
    assert 'groups ["publisher"] ["viewer"]' in page.text
    page.submit()
    assert REPEATED in page.submit().text
    user.refresh_from_db()
    assert (user.first_name, user.is_active, [*user.groups.all()]) == ("Ada", False, [viewer])


def test_a_stale_page_gives_a_group_no_permission_back(admin):
    group = Group.objects.create(name=new_name())
    group.permissions.set(Permission.objects.all()[:2])
    page = Page.of(admin, group)
    group.permissions.clear()
    page = page.submit(name=f"{group} renamed")
    assert STALE in page.text
    page.submit()
    assert not Group.objects.get(name=f"{group} renamed").permissions.exists()


def test_a_change_that_comes_while_the_checks_run_is_a_conflict(admin, api):
    name = uploaded(api, "1", "2", "3")
    page, check = Page.of(admin, production(name)), aliases._check

    def check_and_be_overtaken(plan):
        with mock.patch.object(aliases, "_check", check), ThreadPoolExecutor() as other:
            ok(other.submit(move, api, name, "3").result())
        return check(plan)

    with mock.patch.object(aliases, "_check", check_and_be_overtaken):
        page = page.submit(version=version(name, "2").pk)
    assert 'version "1" "3"' in page.text
    assert production(name).version.label == "3"


def test_an_override_covers_only_what_was_shown(admin, api):
    model = registry.Model(api, *map(models.times, (1, 2, 3)))
    ok(model.example("one", inputs={"x": [1]}), 201)
    second, third = (version(model.name, label).pk for label in "23")
    page = Page.of(admin, production(model.name)).submit(version=second)
    override = page.boxes["override"]

    assert "Version 3 fails" in page.submit(version=third, override=override).text
    assert "Version 3 fails" in page.submit(split=third, override=override).text
    ok(model.example("two", inputs={"x": [2]}), 201)
    page = page.submit(override=override)
    assert "two:" in page.text
    assert "override" not in page.values
    assert model.alias()["version"] == "1"

    page.submit(override=page.boxes["override"])
    assert model.alias()["version"] == "2"
    finding = {"check": "examples", "version": "2", "differences": ["one", "two"]}
    assert Change.objects.first().after["findings"] == [finding]


def test_an_alias_keeps_a_version_that_is_not_served(admin, api):
    name = uploaded(api, "1", "2")
    ok(api.post(f"/v2/repository/models/{name}/unload"))
    ok(api.patch(f"/api/models/{name}/versions/2", json={"preset": "auto"}))
    page = Page.of(admin, production(name))
    assert "Version 1 is not served" in page.text
    page.submit(shadow=version(name, "2").pk)
    assert production(name).version.label == "1"


def test_save_and_roll_back_act_once(admin, api):
    name = uploaded(api, "1", "2", "3")
    page = Page.of(admin, production(name), query=f"?version={version(name, '2').pk}")
    with ThreadPoolExecutor() as clicks:
        pages = list(clicks.map(lambda _: page.submit(), range(2)))
    assert sorted(REPEATED in each.text for each in pages) == [False, True]

    assert "is at version 1" in pages[0].submit(-2).text
    assert REPEATED in pages[0].submit(-2).text
    assert 'The version was "2", and is now "1"' in pages[1].submit(-2).text
    assert production(name).version.label == "1"


def test_a_reload_makes_no_second_key_but_other_values_do(admin):
    name, page = new_name(), Page.open(admin, "/admin/models_app/apikey/add/")
    assert "Copy it now" in page.submit(name=name).text
    assert "A key is shown once" in page.submit(name=name).text
    assert "Copy it now" in page.submit(name=name, scope="read").text
    assert ApiKey.objects.filter(name=name).count() == 2


def test_a_reload_uploads_no_second_version(admin, api):
    name, page = new_name(), Page.open(admin, "/admin/models_app/version/add/")
    texts = [
        page.submit(name=name, files={"upload": ("model.onnx", models.times(factor))}).text
        for factor in (1, 1, 2)
    ]
    assert [REPEATED in text for text in texts] == [False, True, False]
    assert ok(api.get(f"/api/models/{name}"))["versions"] == ["1", "2"]


def test_a_form_that_adds_replaces_nothing(admin, api):
    name = uploaded(api, "1", "2")
    page = Page.open(admin, "/admin/models_app/alias/add/")
    page = page.submit(name="production", version=version(name, "2").pk)
    assert "already has the alias" in page.text
    assert "is at version 2" in page.submit(name="canary").text


def test_a_confirmation_covers_only_what_it_named(admin, api):
    name = uploaded(api, "1")
    page = Page.of(admin, Model.objects.get(name=name), "delete")
    ok(api.put(f"/api/models/{name}/examples/new", json={"inputs": {"x": [1]}}), 201)
    page = page.submit()
    assert STALE in page.text
    assert "the example new" in page.text
    deleted = "the version 1; the alias production; the example new"
    assert deleted in page.submit().text
    assert REPEATED in page.submit().text
    assert not Model.objects.filter(name=name).exists()


def test_a_split_can_be_ended_after_a_conflict(admin, api):
    name = uploaded(api, "1", "2")
    ok(move(api, name, "1", split={"version": "2", "percent": 10}))
    page = Page.of(admin, production(name))
    ok(move(api, name, "1", split={"version": "2", "percent": 20}))
    page = page.submit(end="split")
    assert STALE in page.text
    assert "with no split" in page.submit(end="split").text


def overtaken_by(change):
    """Makes someone else's change come while the next upload is being checked."""
    check = serving.check_session

    def check_and_be_overtaken(*arguments):
        with mock.patch.object(serving, "check_session", check), ThreadPoolExecutor() as other:
            other.submit(change).result().raise_for_status()
        return check(*arguments)

    return mock.patch.object(serving, "check_session", check_and_be_overtaken)


def test_consent_to_an_uploads_deletions_covers_no_others(admin, api):
    name, files = uploaded(api, "1", "2"), {"upload": ("model.onnx", models.times(9))}
    ok(api.patch(f"/api/models/{name}", json={"keep_versions": 1}))
    page = Page.open(admin, "/admin/models_app/version/add/")
    asked = admin.get("/admin/models_app/version/pruning/", params={"name": name}).text
    consent = re.search(r'value="(\w+)"', asked)[1]
    with overtaken_by(lambda: api.upload(name, models.times(3), "3")):
        page = page.submit(name=name, version="9", files=files, consent=consent)
    assert "Nothing is saved yet" in page.text
    assert ok(api.get(f"/api/models/{name}"))["versions"] == ["1", "3"]


def test_a_repeated_upload_undoes_no_change_of_preset_that_came_meanwhile(api):
    name = uploaded(api, "1")
    path = f"/api/models/{name}/versions/1"
    with overtaken_by(lambda: api.patch(path, json={"preset": "cpu"})):
        refused(api.upload(name, models.times(1), "1"), 409, "someone else")
    assert version(name, "1").session.preset.name == "cpu"


def test_an_example_is_saved_only_with_the_answer_that_was_shown(admin, api):
    name = uploaded(api, "1")
    page = f"/admin/models_app/version/{version(name, '1').pk}"
    headers = {"X-CSRFToken": admin.cookies["csrftoken"], "Content-Type": BINARY}

    def post(action, **query):
        return admin.post(f"{page}/{action}/", params=query, content='{"x": [1]}', headers=headers)

    stale = Page(admin, post("run")).values
    ok(api.patch(f"/api/models/{name}/versions/1", json={"preset": "cpu"}))
    assert "Run it again" in post("keep", **stale).text
    fresh = Page(admin, post("run")).values
    assert "example-1" in post("keep", **fresh).text
    assert REPEATED in post("keep", **fresh).text
    assert Example.objects.filter(model__name=name).count() == 1
