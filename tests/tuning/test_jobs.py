"""Optimisations through the API. The steps run in real child processes."""

from unittest.mock import Mock

import numpy as np
import pytest

from inference.errors import Unavailable
from inference.tuning import jobs, runner, search, trials
from models_app.models import Alias, Change, Optimisation, OptimisationInput, Origin, Version
from ortsite.commands.backup import backed_up_tables
from tests.support import models
from tests.support.clients import Api, new_name, ok, refused
from tests.support.images import BLUE
from tests.support.optimising import QUICK, classifier_files, once, path_of, photos, save, start
from tests.support.text import embed, state, vectors

ONE = [{"x": [1]}]
FIGURES = dict.fromkeys(trials.Figures.__annotations__, 1)


@pytest.fixture
def only(monkeypatch):
    """Leaves out of the plan all but the first trial and those named, to save time."""

    def only(*wanted):
        def plan(*arguments):
            first, *others = trials.plan_trials(*arguments)
            return [first, *(each for each in others if str(each) in wanted)]

        monkeypatch.setattr(search, "plan_trials", plan)

    return only


@pytest.fixture
def held(monkeypatch):
    """Keeps jobs waiting, as on a busy host."""
    monkeypatch.setattr(runner.Traffic, "is_busy", lambda self: True)
    yield
    Optimisation.objects.all().delete()


def finished_with(api, name, **changes):
    """Returns a job that has been cancelled after one trial, of those changes."""
    job = ok(start(api, name, bodies=ONE, version="1"), 202)
    found = [
        {"form": "original", "settings": "as now", "changes": {}, "figures": FIGURES},
        {"form": "original", "settings": "changed", "changes": changes, "figures": FIGURES},
        {"form": "fused", "settings": "as now", "changes": {}, "figures": None},
    ]
    Optimisation.objects.filter(pk=job["id"]).update(trials=found)
    return ok(api.post(f"{path_of(job)}/cancel"))


@pytest.mark.slow
def test_photos_calibrate_a_version_that_keeps_its_labels_and_takes_no_traffic(api, only):
    only("static int8, as now")
    name = api.serve(classifier_files())
    files = [("file", (f"{at}.png", each)) for at, each in enumerate(photos(12) * 2)]
    started = api.post(f"/api/models/{name}/optimisations", files=files, data=QUICK)
    job = once(api, ok(started, 202))
    assert (job["state"], job["calibration_inputs"], job["measured_inputs"]) == ("done", 6, 6)
    original, static = job["trials"]
    assert (original["lossy"], original["figures"]["largest_error"]) == (False, 0)
    assert (static["lossy"], static["skipped"]) == (True, None)
    assert static["figures"]["top_class_percent"] == 100
    assert 0 < static["figures"]["largest_error"] < 0.1
    assert not OptimisationInput.objects.filter(job=job["id"]).exists()
    assert ok(api.get(f"/api/models/{name}"))["versions"] == ["1"]

    added = ok(save(api, job, "static int8"), 201)
    assert added["files"] == ["labels.txt", "onnx/model.onnx", "preprocessor_config.json"]
    assert ok(api.get(f"/api/models/{name}"))["aliases"] == {"production": "1"}
    answer = ok(api.post(f"/api/sessions/{name}/2?top=1", content=BLUE))
    assert answer["predictions"][0][0]["label"] == "blue"
    # The model that was made again has just the error that was reported.
    measured = search.split_inputs([search.Input("", "", each) for each in photos(12)], True)[1]
    before, after = (
        np.array([ok(api.run(name, each.body, label))["logits"] for each in measured])
        for label in "12"
    )
    assert abs(after - before).max() == pytest.approx(static["figures"]["largest_error"], abs=1e-6)


@pytest.mark.slow
def test_texts_and_examples_are_measured_and_the_version_keeps_its_settings(api, only):
    only("8-bit weights, as now", "static int8, as now")
    random = np.random.default_rng(0)
    table, w = (random.standard_normal((rows, 128), np.float32) for rows in (27, 128))
    model = models.build(
        [models.node("Gather", "table input_ids", "e"), models.node("MatMul", "e w", "hidden")],
        [models.tensor("input_ids", ["N", "S"], models.INT64)],
        [models.tensor("hidden", ["N", "S", 128])],
        table=table,
        w=w,
    )
    name = api.serve(models.zipped(models.words(mask=False) | {"model.onnx": model}))
    ok(state(api, name, pooling="mean", normalize=True))
    ok(api.put(f"/api/models/{name}/examples/e", json={"inputs": {"input_ids": [[1, 2]]}}), 201)
    texts = ["a b", "c d e " * 9, "f"]  # One is over the model's limit.
    job = once(api, ok(start(api, name, texts=texts), 202))
    assert (job["state"], job["calibration_inputs"], job["measured_inputs"]) == ("done", 2, 2)
    assert [each["skipped"] for each in job["trials"]] == [None] * 3
    figures = job["trials"][1]["figures"]
    assert 0.999 < figures["worst_cosine"] <= figures["mean_cosine"] < 1
    assert figures["top_class_percent"] is None

    added = ok(save(api, job, "8-bit weights", version="small"), 201)
    assert added["stated"] == {"text": {"pooling": "mean", "normalize": True}}
    (before,), (after,) = (vectors(embed(api, f"{name}:{each}", "x y")) for each in ("1", "small"))
    assert before != after
    assert np.dot(before, after) == pytest.approx(1, abs=1e-3)


@pytest.mark.slow
def test_an_input_that_the_model_fails_on_is_named_and_not_quoted(api):
    name = api.serve(models.zipped(models.words(mask=False)))
    job = once(api, ok(start(api, name, bodies=[{"input_ids": [[987654]]}]), 202))
    assert job["state"] == "failed"
    assert job["error"].startswith("bodies[0]: ")
    assert "987654" not in job["error"]
    assert not OptimisationInput.objects.filter(job=job["id"]).exists()


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "there are no inputs"),
        ({"bodies": [*ONE, {"z": [1]}]}, "bodies[1]: "),
        ({"texts": ["a"]}, "does not take text"),
        ({"bodies": ONE, "seconds": 0}, "seconds: expected a number"),
        ({"bodies": ONE, "photos": []}, "unknown key 'photos'"),
    ],
)
def test_bad_input_starts_nothing(api, fields, words):
    name = api.serve(models.times(2))
    refused(start(api, name, **fields), 400, words)
    assert ok(api.get(f"/api/models/{name}/optimisations")) == []


def test_a_job_s_inputs_go_with_a_cancel_a_delete_or_its_model(api, held):
    name = api.serve(models.times(2))
    endings = (
        lambda job: ok(api.post(f"{path_of(job)}/cancel")),
        lambda job: ok(api.delete(path_of(job)), 204),
        lambda job: api.remove(name),
    )
    for end in endings:
        job = ok(start(api, name, bodies=[{"x": [987654]}]), 202)
        assert job["state"] == "waiting"
        refused(start(api, name, bodies=ONE), 409, "is being optimised already")
        assert OptimisationInput.objects.filter(job=job["id"]).count() == 1
        end(job)
        assert not OptimisationInput.objects.filter(job=job["id"]).exists()
    assert "987654" not in str([*Change.objects.filter(target=f"{name}/1").values("after")])
    assert not {Optimisation, OptimisationInput} & {*backed_up_tables()}


def test_unfinished_and_old_jobs_are_bounded(api, held, monkeypatch):
    monkeypatch.setattr(jobs, "MOST_UNFINISHED", 1)
    monkeypatch.setattr(jobs, "MOST_KEPT", 2)
    name = api.serve(models.times(2))
    old = [finished_with(api, name) for _ in range(2)]
    refused(api.post(f"{path_of(old[0])}/cancel"), 409, "has ended already")
    new = ok(start(api, name, bodies=ONE), 202)
    listed = ok(api.get(f"/api/models/{name}/optimisations"))
    assert [each["id"] for each in listed] == [new["id"], old[1]["id"]]
    refused(start(api, api.serve(models.times(2)), bodies=ONE), 409, "1 optimisations")


def test_a_runner_that_has_lost_its_job_writes_nothing(api, held):
    job = ok(start(api, api.serve(models.times(2)), bodies=ONE), 202)
    with pytest.raises(runner.LetGo):
        runner.Tenure(job["id"])._save(state="running")
    assert ok(api.get(path_of(job)))["state"] == "waiting"


def test_a_full_disk_holds_a_job_up_and_keeps_its_inputs(api, held, monkeypatch):
    job = ok(start(api, api.serve(models.times(2)), bodies=ONE), 202)
    monkeypatch.setattr(runner, "spool_folder", Mock(side_effect=OSError(28, "No space left")))
    with pytest.raises(OSError, match="No space"):
        runner.Tenure(job["id"]).run()
    job = ok(api.get(path_of(job)))
    assert (job["state"], job["step"]) == ("waiting", "Held up: No space left")
    assert OptimisationInput.objects.filter(job=job["id"]).exists()


def test_a_job_that_is_held_up_lets_the_next_one_run(api, held, monkeypatch):
    first, second = (ok(start(api, api.serve(models.times(2)), bodies=ONE), 202) for _ in range(2))

    def try_all(self, job, folder):
        if job.pk == first["id"]:
            raise Unavailable("its files cannot be fetched")

    monkeypatch.setattr(runner.Tenure, "_try_all", try_all)
    monkeypatch.setattr(runner, "RETRY_SECONDS", 0)
    monkeypatch.setattr(runner.Traffic, "is_busy", lambda self: False)
    assert once(api, second)["state"] == "done"
    assert ok(api.get(path_of(first)))["step"] == "Held up: its files cannot be fetched"


def test_a_step_that_the_host_cannot_start_is_not_blamed_on_its_trial(api, held, monkeypatch):
    job = ok(start(api, api.serve(models.times(2)), bodies=ONE), 202)
    outcomes = [trials.Figures(**FIGURES), Unavailable("the host is ending")]
    monkeypatch.setattr(runner.Children, "run", Mock(side_effect=outcomes))
    with pytest.raises(Unavailable):
        runner.Tenure(job["id"]).run()
    job = ok(api.get(path_of(job)))
    assert (job["state"], job["trials_done"]) == ("waiting", 1)


def test_settings_are_saved_over_those_that_the_version_has(api, held):
    name, preset = api.serve(models.times(2)), api.preset(request_timeout=7)
    ok(api.delete(f"/api/models/{name}/aliases/production"), 204)
    ok(api.delete(f"/api/sessions/{name}/1"))
    own = {"logid": "mine", "optimized_model_filepath": f"graphs/{name}.onnx"}
    ok(api.create(name, preset=preset, session_options=own))
    job = finished_with(api, name, session_options={"intra_op_num_threads": 1})
    assert ok(save(api, job, "original", "changed"), 201)["preset"] == preset
    options = ok(api.get(f"/api/sessions/{name}/2"))["option"]["session_options"]
    assert options.items() >= {"logid": "mine", "intra_op_num_threads": 1}.items()
    assert not options.get("optimized_model_filepath")

    job = finished_with(api, name, max_batch_size=8)
    assert ok(save(api, job, "original", "changed"), 201)["preset"] == f"{name}-3"
    made = ok(api.get(f"/api/presets/{name}-3"))
    assert (made["request_timeout"], made["max_batch_size"]) == (7, 8)
    assert "max_batch_size" not in ok(api.get(f"/api/presets/{preset}"))


def test_a_saved_trial_is_not_the_default_even_as_its_model_s_first_upload(api, held):
    name = api.serve(models.times(2))
    Version.objects.filter(model__name=name).update(origin=Origin.FOLDER)
    Alias.objects.filter(model__name=name).delete()
    ok(api.delete(f"/api/sessions/{name}/1"))
    job = finished_with(api, name, max_batch_size=8)
    ok(save(api, job, "original", "changed"), 201)
    assert ok(api.get(f"/api/models/{name}"))["aliases"] == {}


def test_only_what_was_measured_can_be_saved_and_only_under_a_new_label(api, held):
    name = api.serve(models.times(2))
    job = finished_with(api, name, max_batch_size=8)
    refused(save(api, job, "original"), 400, "as it is")
    refused(save(api, job, "fused"), 409, "has no figures")
    refused(save(api, job, "original", "changed", version="1"), 409, "already exists")
    refused(api.post(f"{path_of(job)}/save", json={"trial": 3}), 404, "has no trial 3")
    refused(save(api, job, "original", "changed", version="production"), 409, "is an alias")
    refused(api.get(f"/api/presets/{name}-production"), 404)
    for stale, words in (({"runtime": "0.1"}, "Runtime 0.1"), ({"digest": "0"}, "other content")):
        Optimisation.objects.filter(pk=job["id"]).update(**stale)
        refused(save(api, job, "original", "changed"), 409, words, "optimise it again")
    assert ok(api.get(f"/api/models/{name}"))["versions"] == ["1"]


def test_a_key_needs_upload_for_its_model_and_manage_for_a_preset(api, site, held):
    name, other = api.serve(models.times(2)), api.serve(models.times(2))
    job = finished_with(api, name, max_batch_size=8)
    infer, foreign, upload = (
        Api(site.url, site.new_key(*key))
        for key in (["infer"], ["manage", other], ["upload", name])
    )
    assert ok(infer.get(path_of(job))) == job
    for client in (infer, foreign):
        refused(start(client, name, bodies=ONE), 403)
        refused(save(client, job, "original", "changed"), 403)
        refused(client.post(f"{path_of(job)}/cancel"), 403)
        refused(client.delete(path_of(job)), 403)
    refused(foreign.get(path_of(job)), 403)
    refused(foreign.get(path_of(job | {"model": other})), 404)
    refused(api.get(path_of(job | {"id": new_name()})), 404)
    refused(save(upload, job, "original", "changed"), 403, "new preset")
    job = finished_with(upload, name, session_options={"intra_op_num_threads": 1})
    ok(save(upload, job, "original", "changed"), 201)
