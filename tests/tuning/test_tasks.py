"""Every task's requests can be an optimisation's inputs, and their answers are compared."""

import json

import pytest

from inference.operations.checks.evaluating import target_of
from inference.operations.lookups import get_version
from inference.tuning import search, trials
from inference.tuning.inputs import check_inputs, read_file
from tests.support import models, releases
from tests.support.clients import ok, refused
from tests.support.optimising import once, start

BY_TASK = {each.task: each for each in reversed(releases.RELEASES)}


@pytest.mark.slow
@pytest.mark.parametrize("task", ["rerank", "entities", "detection"])
def test_a_task_is_optimised_on_its_bodies_and_its_examples(api, monkeypatch, task):
    monkeypatch.setattr(search, "plan_trials", lambda *each: trials.plan_trials(*each)[:1])
    release = BY_TASK[task]
    name = api.serve(models.zipped(release.before))
    ok(api.put(f"/api/models/{name}/examples/e", json=release.call), 201)
    job = once(api, ok(start(api, name, bodies=[release.call]), 202))
    assert (job["state"], job["measured_inputs"]) == ("done", 1), job["error"]
    figures = job["trials"][0]["figures"]
    assert (figures["top_class_percent"], figures["largest_error"]) == (100, 0)


@pytest.mark.parametrize(
    ("task", "file", "content"),
    [
        ("rerank", "a.txt", b"m\ta\tz"),
        ("classes", "a.txt", b"a " * 20),
        ("entities", "a.txt", b"a b"),
        ("text", "a.jsonl", json.dumps(BY_TASK["text"].call).encode()),
        ("detection", "a.png", releases.PHOTO),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_goes_to_the_version_s_own_task(api, task, file, content):
    version = get_version(api.serve(models.zipped(BY_TASK[task].before)), "1")
    (checked,) = check_inputs(read_file(file, content), target_of(version))
    assert task in type(checked.decode(target_of(version))).__module__


def test_a_body_for_a_task_is_checked_before_the_job_starts(api):
    name = api.serve(models.zipped(releases.classifier()))
    refused(start(api, name, bodies=[{"inputs": "a", "top": 1}]), 400, "bodies[0]", "'top'")
    refused(start(api, name, bodies=[{"inputs": 1}]), 400, "bodies[0]", "inputs")
