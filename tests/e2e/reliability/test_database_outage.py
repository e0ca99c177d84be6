import signal
from contextlib import ExitStack

import pytest

from benchmarks.servers import ortsite
from tests.support import models, needs
from tests.support.clients import Api, eventually, ok, refused, traffic
from tests.support.postgres import find_binaries, running_postgres
from tests.support.watching import doubles


@pytest.mark.long
def test_inference_goes_on_while_postgres_is_down(tmp_path):
    if not find_binaries():
        needs.lacking("programs", "Postgres is not installed")
    with running_postgres() as postgres, ExitStack() as stack:
        server = stack.enter_context(
            ortsite(
                tmp_path / "data",
                "--processes",
                "2",
                environment={"DATABASE_URL": postgres.new_database()},
            )
        )
        api = stack.enter_context(Api(server.url, server.key))
        name, old = api.serve(models.times(2)), set(server.workers())
        with traffic(api, lambda client: doubles(client, name)) as answers, api.fresh() as fresh:
            postgres.stop()
            refused(fresh.upload(name, models.times(2), "2"), 503, "database")
            fresh.cookies["sessionid"] = "a" * 32
            assert fresh.get("/admin/").status_code == 503
            server.process.send_signal(signal.SIGHUP)
            eventually(lambda: not old & set(server.workers()), 60)
            assert fresh.get("/metrics").is_success
            postgres.start()
            ok(fresh.upload(name, models.times(2), "2"), 201)
            assert doubles(fresh, name, "2")
        assert all(answers)
        assert "Traceback" not in server.log.read_text()
