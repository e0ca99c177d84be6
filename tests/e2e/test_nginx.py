import numpy as np

from benchmarks.servers import free_port, nginx
from tests.support import models, needs
from tests.support.clients import Api, ok, refused
from tests.support.protocols import call


def test_through_nginx_to_gunicorn_and_the_database(server):
    needs.program("nginx")
    smaller = {"client_max_body_size 128m": "client_max_body_size 1m"}
    with nginx(server.port(), replacing=smaller) as url, Api(url, server.key) as api:
        content, weights = models.dense()
        assert len(content) > 2**20
        name, x = api.serve(content), np.eye(600, dtype=np.float32)[:50]
        for protocol in ("rest", "binary"):
            np.testing.assert_array_equal(
                np.float32(call(protocol, api, None, name, {"x": x})["y"]), weights[:50]
            )
        assert ok(api.get(f"/api/models/{name}/versions/1"))["served"]
        refused(api.run(name, bytes(2**21)), 413, "client_max_body_size")

        assert api.log_in("admin", server.password, Origin=url)
        assert name in api.get("/admin/models_app/model/", params={"q": name}).text


def test_nginx_s_own_errors_are_json():
    needs.program("nginx")
    with nginx(free_port()) as url, Api(url) as api:
        refused(api.get("/api/sessions"), 502, "cannot reach")
