from prometheus_client.parser import text_string_to_metric_families

from inference.catalogue.catalogue import Catalogue
from inference.catalogue.records import Snapshot
from inference.monitoring import metrics
from tests.catalogue.records import session
from tests.support import models
from tests.support.clients import ok, refused


def samples_of(api, model):
    families = text_string_to_metric_families(api.get("/metrics").text)
    found = (each for family in families for each in family.samples)
    return [each for each in found if each.labels.get("model") == model]


def test_an_idle_version_keeps_its_counts_and_loses_its_timings(api, monkeypatch):
    name = api.serve(models.times(2))
    ok(api.run(name, {"x": [1]}))
    refused(api.run(name, {}), 400)
    active = samples_of(api, name)
    buckets = [each.value for each in active if each.name == "ortsite_request_seconds_bucket"]
    assert (len(buckets), buckets[-1], sorted(buckets)) == (22, 1, buckets)

    monkeypatch.setattr(metrics, "IDLE_AFTER_SECONDS", -60)
    idle = samples_of(api, name)
    requests = {each.labels["status"]: each.value for each in idle if "status" in each.labels}
    assert requests == {"200": 1, "400": 1}
    kept = {"ortsite_requests_total", "ortsite_loads_total", "ortsite_warm_workers"}
    assert {each.name for each in idle} <= kept


def test_versions_that_are_neither_called_nor_loaded_add_no_line(site):
    many = [session("m", str(label), counter_id=10**6 + label) for label in range(5000)]
    text = metrics.exposition(Catalogue(Snapshot(sessions=many)).sessions)
    assert b'model="m"' not in text
    assert b"\nortsite_workers " in text
