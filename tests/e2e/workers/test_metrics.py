from prometheus_client.parser import text_string_to_metric_families

from tests.support import models
from tests.support.clients import Api, eventually, ok, refused


def test_metrics_are_summed_over_the_workers(server, api):
    name = api.serve(models.times(2), preset=api.preset(unload_after_idle=1))
    with api.fresh() as fresh:
        for _ in range(10):
            ok(fresh.run(name, {"x": [1, 2]}))
        refused(fresh.run(name, {}), 400)
        refused(fresh.run("absent", {}), 404)

    def value(metric, **labels):
        samples = (
            each
            for family in text_string_to_metric_families(api.get("/metrics").text)
            for each in family.samples
        )
        wanted = {"model": name, "version": "1", **labels} if "device" not in labels else labels
        return next(
            each.value
            for each in samples
            if (each.name, each.labels) == (f"ortsite_{metric}", wanted)
        )

    assert [value("requests_total", status=status) for status in ("200", "400")] == [10, 1]
    assert value("requests_total", model="", version="", status="404") >= 1
    assert value("request_seconds_bucket", le="+Inf") == value("batch_size_bucket", le="1.0") == 10
    assert value("compute_seconds_total") > 0
    api.serve(models.times(3))  # This one stays loaded. Each worker reports twice a second.
    used = eventually(lambda: value("memory_bytes", device="cpu"))
    assert used < value("memory_budget_bytes", device="cpu")
    eventually(
        lambda: value("evictions_total") == value("loads_total") >= 2 and not value("warm_workers")
    )
    assert ok(api.run(name, {"x": [1]})) == {"y": [2]}
    with Api(server.url, server.command("key", "one", "--model", name).stdout.strip()) as limited:
        refused(limited.get("/metrics"), 403)
