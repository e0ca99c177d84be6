"""Each start serves its files anew. What has not changed is neither checked nor saved again."""

import pytest

from inference.catalogue import snapshot
from inference.catalogue.callers import OPERATOR
from inference.engine.load_check import checker
from inference.engine.report import UNCHECKED
from inference.errors import NotFound
from inference.operations.changes import published_together
from inference.operations.ingest import sources, staging
from inference.operations.presets import save_preset
from inference.operations.sessions import checking
from inference.operations.sessions.creating import create_session
from inference.tasks import files
from models_app import store
from models_app.models import Revision, Version
from tests.support import models
from tests.support.clients import new_name, ok, refused


def prepare(name, option=None):
    return create_session(OPERATOR, name, "1", option, exist_ok=True)


def in_folder(site, model):
    name = new_name()
    models.write(site.models / name, {"1/model.onnx": model})
    return name


@pytest.mark.parametrize("is_text", [False, True])
def test_unchanged_files_start_no_child_and_change_nothing(site, monkeypatch, is_text):
    name = in_folder(site, models.times(2))
    if is_text:
        models.write(site.models / name / "1", models.words() | models.sentence_files())
    first, revision = prepare(name), Revision.objects.get().token
    assert bool(first.adapters) == is_text
    for module in (checker, sources, files):
        monkeypatch.setattr(module, "call_in_child", lambda *_: pytest.fail("it was checked"))
    assert prepare(name) == first
    assert Revision.objects.get().token == revision


def test_other_content_other_options_and_newer_rules_still_take_effect(site, api, monkeypatch):
    prepare(name := in_folder(site, models.times(2)))
    models.write(site.models / name, {"1/model.onnx": models.times(3)})
    prepare(name)
    assert ok(api.run(name, {"x": [1, 2]})) == {"y": [3, 6]}
    prepare(name, {"input_shape": {"x": [1]}})
    refused(api.run(name, {"x": [1, 2]}), 400, "expected size 1")
    monkeypatch.setattr(checking, "RULES_EDITION", newer := checking.RULES_EDITION + 1)
    prepare(name, {"input_shape": {"x": [1]}})
    assert Version.objects.get(model__name=name).rules_edition == newer


def test_stored_files_that_are_damaged_are_still_repaired(site):
    digest = prepare(name := in_folder(site, models.times(77.5))).digest
    store.local_path(digest, "model.onnx").unlink()
    prepare(name)
    assert store.digest_of_folder(store.local_path(digest)) == digest


def test_changes_are_published_once_and_also_after_an_error(site, api, monkeypatch):
    names = [in_folder(site, models.times(2)) for _ in range(3)]
    published = []
    monkeypatch.setattr(snapshot, "publish", lambda: published.append(True))
    monkeypatch.setattr(snapshot, "publish_if_behind", lambda: None)  # The leader calls it too.
    with published_together():
        prepare(names[0])
        prepare(names[1])
    assert not published
    monkeypatch.undo()
    with pytest.raises(NotFound), published_together():
        list(map(prepare, [names[2], "absent"]))
    assert [ok(api.run(name, {"x": [1]})) for name in names] == [{"y": [2]}] * 3


def test_external_data_is_found_wherever_a_block_ends(tmp_path, monkeypatch, site):
    files = models.with_external_data(2)
    folder = models.write(tmp_path / "model", files)
    for block in range(1, 12):
        monkeypatch.setattr(staging, "BLOCK", block)
        assert {"model.onnx", *staging.external_data(folder / "model.onnx")} == set(files)


SHORT = {"session_options": {"free_dimension_overrides": {"S": 4}}}


def max_tokens(name):
    return Version.objects.get(model__name=name).adapters["text"]["max_tokens"]


def text_model(site):
    models.write(site.models / (name := new_name()) / "1", models.words() | models.sentence_files())
    return name


def test_a_task_follows_the_axes_that_the_options_fix(site):
    prepare(name := text_model(site), SHORT)
    assert max_tokens(name) == 4
    prepare(name)
    assert max_tokens(name) == 8


def test_a_task_follows_the_axes_that_a_changed_preset_fixes(site, api):
    preset = api.preset(**SHORT)
    prepare(name := text_model(site), {"preset": preset})
    assert max_tokens(name) == 4
    save_preset(OPERATOR, preset, "", {})
    assert max_tokens(name) == 8


def test_a_proof_that_was_cut_short_is_replaced_by_a_later_one(site):
    prepare(name := in_folder(site, models.times(2)))
    stored = Version.objects.filter(model__name=name)
    stored.update(unproved_because=UNCHECKED)
    prepare(name)
    assert stored.get().unproved_because == ""
