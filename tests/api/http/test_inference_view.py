"""What the views keep of an inference request."""

import io
import sys

import pytest

from inference.api.handler import find_view, respond
from inference.lifecycle.reporting import report_state
from inference.lifecycle.startup import current_worker
from inference.monitoring.worker_status import WorkerSummary, read_workers
from tests.support import models
from tests.support.clients import refused
from tests.support.protocols import HEADER_LENGTH


@pytest.fixture(scope="module")
def name(api):
    return api.serve(models.times(2))


class Sending(io.RawIOBase):
    """Gives the very object that it was given, whose references can then be counted."""

    def __init__(self, body):
        self._blocks = [body]

    def read(self, size):
        return self._blocks.pop() if self._blocks else b""


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("/api/sessions/{}/1", '{"x": [1]}'),
        (
            "/v2/models/{}/infer",
            '{"inputs":[{"name":"x","datatype":"FP32","shape":[1],"data":[1]}]}',
        ),
    ],
)
def test_a_view_lets_go_of_the_body_before_its_reply_is_sent(api, name, path, text):
    body = text.encode()
    unheld = sys.getrefcount(body)
    view = find_view(
        {
            "REQUEST_METHOD": "POST",
            "PATH_INFO": path.format(name),
            "HTTP_AUTHORIZATION": f"Bearer {api.key}",
            "CONTENT_LENGTH": str(len(body)),
            "wsgi.input": Sending(body),
        }
    )
    assert respond(view).status == 200
    assert sys.getrefcount(body) == unheld


@pytest.mark.parametrize(("header", "status"), [("Content-Encoding", 415), (HEADER_LENGTH, 400)])
def test_a_stored_error_has_none_of_a_header_s_text(api, name, header, status):
    headers = {header: "private", "X-Request-Id": header}
    refused(api.post(f"/v2/models/{name}/infer", content=b"{}", headers=headers), status, "private")
    report_state(current_worker())
    (stored,) = (each for each in WorkerSummary(read_workers()).errors if each.request_id == header)
    assert header in stored.message
    assert "private" not in stored.message
