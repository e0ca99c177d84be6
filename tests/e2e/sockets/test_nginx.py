import ssl
import tarfile

import httpx
import numpy as np
import psutil
import pytest

from benchmarks.servers import free_port, nginx
from tests.support import models, needs
from tests.support.clients import Api, eventually, new_name, ok, refused
from tests.support.protocols import call
from tests.support.text import words

# Every address of 127.0.0.0/8 is loopback, so the proxy and its clients can each have their own.
PROXY, CLIENT, OTHER_CLIENT = "127.0.0.2", "127.0.0.3", "127.0.0.4"
FROM_ITS_OWN_ADDRESS = {"proxy_http_version": f"proxy_bind {PROXY}; proxy_http_version"}


@pytest.fixture(autouse=True)
def installed():
    needs.program("nginx")


def client(proxy, url, key=None, address="127.0.0.1"):
    context = ssl.create_default_context(cafile=proxy.certificate)
    return Api(url, key, transport=httpx.HTTPTransport(context, local_address=address))


def test_tensors_of_any_size_go_over_tls_and_one_kept_connection(server, api):
    content, weights = models.dense()
    name = api.serve(content)

    def upstream_ports():
        ends = (each for each in psutil.net_connections("tcp") if each.laddr.ip == PROXY)
        return {each.laddr.port for each in ends if each.raddr and each.raddr.port == server.port()}

    with (
        nginx(server.port(), replacing=FROM_ITS_OWN_ADDRESS) as proxy,
        client(proxy, proxy.tls_url, server.key) as secure,
    ):
        before = upstream_ports()
        for rows in (1, 8, 150, 600):
            for protocol in ("rest", "binary"):
                found = call(protocol, secure, None, name, {"x": np.eye(600, dtype="f")[:rows]})
                np.testing.assert_array_equal(np.float32(found["y"]), weights[:rows])
        assert len(upstream_ports() - before) == 1


def test_a_model_s_own_address_takes_small_and_large_bodies(server, api):
    name = words(api, models.sentence_files())
    with nginx(server.port()) as proxy, client(proxy, proxy.tls_url, server.key) as secure:
        assert secure.get(f"/models/{name}:1/health").status_code == 200
        for route in ("", ":1/embed"):
            for count in (1, 10**6):
                body = {"inputs": "c " * count, "normalize": False}
                assert ok(secure.post(f"/models/{name}{route}", json=body)) == [[3, 1]]


@pytest.mark.long
def test_an_upload_of_gigabytes_streams_through(server):
    model, block, blocks = models.times(2), bytes(2**20), 2200

    name, spooled = new_name(), server.data / "uploads"

    def member(path, size):
        info = tarfile.TarInfo(path)
        info.size = size
        return info.tobuf()

    def archive():
        yield member("model.onnx", len(model)) + model + bytes(-len(model) % 512)
        yield member("ballast", blocks * len(block))
        for at in range(blocks):
            if at == 20:  # ortsite has the start while the client still has the rest.
                eventually(
                    lambda: any(each.stat().st_size > 2**23 for each in spooled.rglob("file-*"))
                )
            yield block
        yield bytes(1024)

    with nginx(server.port()) as proxy, Api(proxy.url, server.key) as api:
        assert ok(api.upload(name, archive()), 201)["size"] > 2**31
        assert ok(api.run(name, {"x": [4]})) == {"y": [8]}
        api.remove(name)


def test_nginx_s_own_errors_are_json(server, api):
    with nginx(free_port()) as proxy, Api(proxy.url) as nobody:
        refused(nobody.get("/api/sessions"), 502, "cannot reach")
    name = api.serve(models.looping())
    stricter = {"client_max_body_size 128m": "client_max_body_size 1m; proxy_read_timeout 30ms"}
    with nginx(server.port(), replacing=stricter) as proxy, Api(proxy.url, server.key) as through:
        refused(through.run(name, bytes(2**21)), 413, "client_max_body_size")
        refused(through.run(name, {"steps": 30_000}), 504, "in time")


def test_logins_and_client_addresses_are_right_and_only_the_proxy_is_believed(start, tmp_path):
    log = tmp_path / "access.log"
    server = start("--trusted-proxy", PROXY, "--access-log-file", str(log))
    forged = {
        "X-Forwarded-For": "203.0.113.9",
        "X-Forwarded-Proto": "https",
        "X-Forwarded-Ssl": "on",
    }
    with nginx(server.port(), replacing=FROM_ITS_OWN_ADDRESS) as proxy:
        for url in (proxy.url, server.url):
            with client(proxy, url, address=CLIENT) as forger:
                reply = forger.get("/admin/login/", headers=forged)
                assert "Secure" not in reply.headers["Set-Cookie"]
                assert f" {CLIENT} GET '/admin/login/' 200" in log.read_text().splitlines()[-1]

        with client(proxy, proxy.tls_url, address=CLIENT) as guesser:
            for _ in range(5):
                assert not guesser.log_in("admin", "a guess", Origin=proxy.tls_url)
            assert not guesser.log_in("admin", server.password, Origin=proxy.tls_url)
        with client(proxy, proxy.tls_url, address=OTHER_CLIENT) as owner:
            assert not owner.log_in("admin", server.password, Origin="https://elsewhere.test")
            assert owner.log_in("admin", server.password, Origin=proxy.tls_url)
            assert all(cookie.secure for cookie in owner.cookies.jar)
            assert "Overview" in owner.get("/admin/").text
