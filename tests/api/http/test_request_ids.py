from tests.support import models


def test_every_reply_has_an_id_of_its_own_or_the_caller_s(api):
    name = api.serve(models.times(2))
    replies = [api.get(path) for path in ("/health", "/health", "/nowhere", "/admin/login/")]
    assert len({reply.headers["X-Request-Id"] for reply in replies}) == 4
    for given, is_kept in (("trace-1", True), ("trace-2", True), ("two words", False)):
        reply = api.post(
            f"/api/sessions/{name}/1", json={"x": [1]}, headers={"X-Request-Id": given}
        )
        assert (reply.headers["X-Request-Id"] == given) == is_kept
