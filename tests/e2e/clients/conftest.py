import pytest
import tritonclient.http as triton


@pytest.fixture
def auth(server):
    """The clients add to the headers that they are given, so each call gets its own."""
    return lambda: {"headers": {"Authorization": f"Bearer {server.key}"}}


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(f"127.0.0.1:{server.port()}") as client:
        yield client
