"""An optimisation beside traffic, through a kill, and with a second host."""

import shutil
import time
from contextlib import ExitStack, suppress

import httpx
import numpy as np
import psutil
import psycopg

from benchmarks.servers import ortsite
from tests.support import models, needs
from tests.support.clients import Api, eventually, ok, traffic
from tests.support.optimising import once, path_of, start


def kill_all(host):
    for each in [master := psutil.Process(host.process.pid), *master.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            each.kill()


def job_folders(data):
    return list((data / "uploads").glob("*/files/answers"))


def test_a_job_pauses_for_traffic_and_one_other_host_goes_on_after_a_kill(tmp_path, new_database):
    variables = new_database() or needs.lacking("programs", "Postgres is not installed")

    def holder():
        with psycopg.connect(variables["DATABASE_URL"]) as database:
            return database.execute("SELECT holder FROM models_app_optimisation").fetchone()

    def long_run(client):
        with suppress(httpx.TransportError):  # Its host is killed.
            client.run(looping, {"steps": 2000})

    with ExitStack() as stack:

        def host(name):
            flags = "--processes", "1"
            return stack.enter_context(ortsite(tmp_path / name, *flags, environment=variables))

        first = host("a")
        a = stack.enter_context(Api(first.url, first.key))
        name, looping = a.serve(models.dense(64)[0]), a.serve(models.looping())
        rows = np.random.default_rng(0).standard_normal((4, 1, 64)).tolist()
        job = ok(start(a, name, bodies=[{"x": each} for each in rows]), 202)
        once(a, job, lambda job: job["trials_done"])
        with traffic(a, long_run):
            before, held_by = once(a, job, lambda job: job["state"] == "paused"), holder()
            shutil.copytree(tmp_path / "a" / "content", tmp_path / "b" / "content")
            b = stack.enter_context(Api(host("b").url, first.key))
            ok(b.get(path_of(job)))
            time.sleep(2)  # Its leader looks for jobs each second.
            assert (holder(), job_folders(tmp_path / "b")) == (held_by, [])
            assert ok(b.get(path_of(job)))["trials_done"] <= before["trials_done"] + 1
            kill_all(first)
        done = ok(b.get(path_of(job)))["trials_done"]
        after = once(b, job, lambda job: job["trials_done"] > done)
        assert after["trials"][0] == before["trials"][0]
        assert all(each["figures"] for each in after["trials"][: done + 1])
        assert job_folders(tmp_path / "b")

        cancelled = ok(b.post(f"{path_of(job)}/cancel"))
        eventually(lambda: not job_folders(tmp_path / "b"))
        assert ok(b.get(path_of(job))) == cancelled
        assert "Traceback" not in first.log.read_text()
