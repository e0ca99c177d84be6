import re

from gunicorn.config import Config

from benchmarks.servers import ROOT
from ortsite.worker.heads import Heads

# These are read only while tracing is on, which has tests of its own.
OF_TRACING = {"HTTP_TRACEPARENT", "HTTP_TRACESTATE"}


def test_a_kept_head_has_every_header_that_the_api_reads():
    """The tests that call the API in this process would not notice that one is dropped."""
    source = "".join(path.read_text() for path in (ROOT / "inference" / "api").rglob("*.py"))
    read = set(re.findall(r'"(HTTP_[A-Z_]+)"', source)) - OF_TRACING
    assert {"HTTP_AUTHORIZATION", "HTTP_IF_MATCH"} <= read
    lines = (f"{key.removeprefix('HTTP_').replace('_', '-')}: x\r\n" for key in read)
    text = f"POST /api/sessions HTTP/1.1\r\n{''.join(lines)}Other: x\r\n\r\n".encode()
    head, unique = Heads(Config(), ("127.0.0.1", 80), "http").parse_usual(text, "127.0.0.1")
    assert {key for key in head.environ | unique if key.startswith("HTTP_")} == read
