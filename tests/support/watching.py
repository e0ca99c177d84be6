"""What a test asks a server while it puts that server under strain."""

import re

from tests.support.clients import ok


def doubles(api, name, version="1"):
    return ok(api.run(name, {"x": [1]}, version)) == {"y": [2]}


def metric(api, name):
    return sum(
        map(float, re.findall(rf"^ortsite_{name}\b.* (\S+)$", api.get("/metrics").text, re.M))
    )
