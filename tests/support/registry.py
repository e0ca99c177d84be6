"""Calls that make versions and aliases, and ask which version answers."""

from tests.support import models
from tests.support.clients import new_name, ok

ONE = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1], "data": [1]}]}


def by_default(api, name):
    return api.post(f"/v2/models/{name}/infer", json=ONE)


def factor(api, name, version=None):
    if version:
        return ok(api.run(name, {"x": [1]}, version))["y"][0]
    return ok(by_default(api, name))["outputs"][0]["data"][0]


def uploaded(api, *labels):
    """Each version multiplies by its place in the list, from 1."""
    name = new_name()
    for at, label in enumerate(labels, 1):
        ok(api.upload(name, models.times(at), label), 201)
    return name


def move(api, name, version, alias="production", **more):
    return api.put(f"/api/models/{name}/aliases/{alias}", json={"version": version, **more})


def in_folder(site, name, label, times):
    models.write(site.models / name, {f"{label}.onnx": models.times(times)})


def answering(api, name, version):
    reply = api.run(name, {"x": [1]}, version)
    return reply.headers["X-Model-Version"], ok(reply)["y"][0]


class Model:
    """A new model, whose versions have these contents and the labels 1, 2 and so on."""

    def __init__(self, api, *contents):
        self.api, self.name = api, api.serve(contents[0])
        self.url = f"/api/models/{self.name}"
        for label, content in enumerate(contents[1:], 2):
            ok(api.upload(self.name, content, str(label)), 201)

    def move(self, version, **more):
        return move(self.api, self.name, version, **more)

    def check(self, version, **more):
        return ok(
            self.api.post(f"{self.url}/aliases/production/check", json={"version": version, **more})
        )

    def example(self, name, **fields):
        return self.api.put(f"{self.url}/examples/{name}", json=fields)

    def alias(self):
        return ok(self.api.get(f"{self.url}/aliases/production"))
