from tests.support import models
from tests.support.clients import EXECUTE, Tcp, ok

DOUBLER = models.times(2)


def test_the_logs_hold_who_called_and_no_secret_or_value(start, tmp_path):
    log, access = tmp_path / "logs" / "server.log", tmp_path / "logs" / "access.log"
    server = start(
        "--log-file",
        str(log),
        "--access-log-file",
        str(access),
        "--log-level",
        "debug",
        "--tcp-port",
        "0",
    )
    name = server.api.serve(DOUBLER)
    for _ in range(5):
        ok(server.api.run(name, {"x": [123456]}))
    own_id = server.api.get("/forged%0Aline", headers={"X-Forwarded-For": "203.0.113.9"}).headers[
        "X-Request-Id"
    ]
    with Tcp(server.port("tcp"), server.key) as tcp:
        tcp.call(EXECUTE, model=name, version="1", data={"x": ["123456"]})
    lines = access.read_text().splitlines()
    assert len(lines) == 8
    assert (
        sum(
            f"POST '/api/sessions/{name}/1' 200" in line and "version=1 caller='key first" in line
            for line in lines
        )
        == 5
    )
    assert "203.0.113.9 GET '/forged\\nline' 404" in lines[-2]
    assert f"id={own_id} " in lines[-2]
    assert f"TCP 'execute {name}/1' 400" in lines[-1]
    assert f"add version '{name}/1'" in log.read_text()
    for secret in (server.key, server.password, "[123456]", "'123456'"):
        assert secret not in log.read_text() + access.read_text()
