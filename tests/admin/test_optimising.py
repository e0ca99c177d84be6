"""The buttons of the Optimise page. No job runs here, as tests/tuning has that."""

from unittest import mock

import pytest
from django.utils import timezone

from inference.tuning import jobs
from models_app.models import JobState, Optimisation, Version
from tests.support.clients import ok
from tests.support.forms import Page
from tests.support.registry import uploaded


@pytest.fixture
def version(api):
    return Version.objects.get(model__name=uploaded(api, "1", "2", "3"), label="1")


def ended_job(version):
    ending = {"state": JobState.DONE, "finished_at": timezone.now()}
    return Optimisation.objects.create(version=version, concurrency=1, seconds=1, **ending)


def test_results_are_deleted_once_and_only_after_a_confirmation(admin, version):
    job = ended_job(version)
    page, other = (Page.of(admin, version, "optimise", f"?job={job.pk}&end=delete") for _ in "ab")
    assert "deleted for good" in page.text
    assert version.optimisations.exists()
    assert "is deleted, with its results" in page.submit().text
    assert "done already" in page.submit().text
    assert "that optimisation is gone" in other.submit().text


def test_a_job_that_has_ended_is_not_cancelled(admin, version):
    query = f"?job={ended_job(version).pk}&end=cancel"
    assert "It has ended already" in Page.of(admin, version, "optimise", query).submit().text


def test_starting_names_the_results_that_it_deletes(admin, api, version):
    ok(api.put(f"/api/models/{version.model}/examples/a", json={"inputs": {"x": [1]}}), 201)
    oldest, *_ = [ended_job(version) for _ in range(jobs.MOST_KEPT - 1)]
    page = Page.of(admin, version, "optimise")
    assert "to make room" not in page.text
    ended_job(version)
    page = page.submit(action="start")
    assert "has changed since" in page.text
    assert f"This deletes the results of {oldest}," in page.text

    def create_ended(**fields):
        return ended(**fields, finished_at=timezone.now())

    ended = Optimisation.objects.create
    with mock.patch.object(Optimisation.objects, "create", create_ended):
        assert f"The results of {oldest} are deleted" in page.submit(action="start").text
    assert "done already" in page.submit(action="start").text
    assert version.optimisations.count() == jobs.MOST_KEPT


def test_saving_a_row_asks_before_keep_versions_deletes_anything(admin, api, version):
    ok(api.patch(f"/api/models/{version.model}", json={"keep_versions": 2}))
    ended_job(version)
    page = Page.of(admin, version, "optimise").submit(-2, action="save", trial="0")
    assert f"Delete the version {version.model}/2 for good" in page.text
    page = page.submit(-2, action="save", trial="0", consent=page.boxes["consent"])
    assert "has no trial 0" in page.text
