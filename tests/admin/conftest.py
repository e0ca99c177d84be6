import pytest

from tests.support.clients import Api


@pytest.fixture(scope="module")
def admin(site):
    with Api(site.url) as client:
        assert client.log_in("admin", site.password)
        yield client
