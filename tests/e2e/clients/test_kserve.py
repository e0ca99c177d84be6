import asyncio

import kserve
import numpy as np
import pytest

from tests.support import models
from tests.support.v2 import X


@pytest.fixture(scope="module")
def name(api):
    return api.serve(models.two_outputs())


@pytest.mark.parametrize("binary", [True, False])
def test_kserve_s_client(server, name, auth, binary):
    async def use():
        client = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v2"))
        assert await client.is_server_live(server.url)
        assert await client.is_server_ready(server.url)
        assert await client.is_model_ready(server.url, name, **auth())
        tensor = kserve.InferInput("x", list(X.shape), "FP32")
        tensor.set_data_from_numpy(X, binary_data=binary)
        request = kserve.InferRequest(name, [tensor], parameters={"binary_data_output": binary})
        reply = await client.infer(server.url, request, name, **auth())
        with pytest.raises(Exception, match="Request for unknown model"):
            await client.infer(server.url, request, "absent", **auth())
        await client.close()
        return reply

    np.testing.assert_array_equal(asyncio.run(use()).get_output_by_name("double").as_numpy(), 2 * X)


def test_kserve_s_client_on_v1(server, name, auth):
    async def use():
        client = kserve.InferenceRESTClient(kserve.RESTConfig(protocol="v1"))
        assert await client.is_server_live(server.url)
        assert await client.is_model_ready(server.url, name, **auth())
        reply = await client.infer(server.url, {"instances": [[1, 2]]}, name, **auth())
        await client.close()
        return reply

    assert asyncio.run(use()) == {"predictions": [{"negative": [-1, -2], "double": [2, 4]}]}


def test_the_address_of_its_liveness_still_takes_a_browser_to_the_admin(api):
    reply = api.get("/", headers={"Accept": "text/html,application/xml;q=0.9,*/*;q=0.8"})
    assert (reply.status_code, reply.headers["Location"]) == (302, "/admin/")
