"""Swagger UI fills each request with its example, so each must work just as it is."""

import json
import re
import shutil

import pytest
from drf_spectacular.generators import SchemaGenerator

from inference.tuning import runner, trials
from models_app.models import Optimisation
from tests.support import heads, models
from tests.support.clients import new_name, ok

SCHEMA = SchemaGenerator(urlconf="inference.api.urls").get_schema(public=True)
EXAMPLES = {
    (method.upper(), path): body["application/json"]["schema"].get("example")
    for path, methods in SCHEMA["paths"].items()
    for method, operation in methods.items()
    if "application/json" in (body := operation.get("requestBody", {}).get("content", {}))
}
DOUBLER, TRIPLER = (models.times(factor, ["N", 4]) for factor in (2, 3))
TEXT = models.words() | models.sentence_files()
# By the names that the examples use.
NAMED = {
    "minilm": models.zipped(TEXT),
    "reranker": models.zipped(heads.reranker()),
    **dict.fromkeys(("scale", "score"), DOUBLER),
}
FOR_TEXT = {"rerank": "reranker", "predict": "reranker", "invocations": "scale"}
NEW = {"/api/keys", "/api/presets", "/api/models/{model}/versions/{version}"}


@pytest.fixture(scope="module", autouse=True)
def named(api, site):
    for name, content in NAMED.items():
        ok(api.upload(name, content), 201)
    yield
    for name in (*NAMED, "example"):
        api.delete(f"/api/models/{name}?force=true")
    shutil.rmtree(site.models / "example", ignore_errors=True)
    api.delete("/api/presets/two-threads")


@pytest.fixture
def arguments(api, method, path, site, monkeypatch):
    """Makes what a route acts on, and gives the values for its path."""
    if path.startswith("/models/"):
        yield {"model": FOR_TEXT.get(path.rpartition("/")[2], "minilm")}
        return
    name = new_name()
    model = f"/api/models/{name}"
    found = {"model": name, "version": "1", "alias": "production", "example": "first"}
    if path == "/api/sessions":
        models.write(site.models, {"example/1/model.onnx": DOUBLER})
    elif "{prefix}" in path:
        found |= ok(api.post("/api/keys", json={"name": name, "scope": "read"}), 201)
    elif "{preset}" in path:
        found["preset"] = api.preset()
    elif "/repository/models/" in path:
        models.write(site.models, {f"{name}/1/model.onnx": DOUBLER})
        ok(api.post(f"/v2/repository/models/{name}/load"))
    elif "{model}" in path and not (method == "PUT" and path in NEW):
        for label, content in (("1", DOUBLER), ("2", TRIPLER)):
            ok(api.upload(name, content, label), 201)
    if path.endswith("/rollback"):
        ok(api.put(f"{model}/aliases/production", json={"version": "2"}))
    if path.endswith("/compare"):
        ok(api.put(f"{model}/examples/first", json={"inputs": {"x": [[0] * 4]}}), 201)
    if "/optimisations" in path:
        monkeypatch.setattr(runner.Traffic, "is_busy", lambda self: True)  # Jobs then only wait.
    if "{number}" in path:
        job = ok(api.post(f"{model}/optimisations", json={"bodies": [{"x": [[0] * 4]}]}), 202)
        figures = dict.fromkeys(trials.Figures.__annotations__, 1)
        trial = {"form": "original", "settings": "changed", "figures": figures}
        measured = [trial | {"changes": {"max_batch_size": 8}}] * 8
        Optimisation.objects.filter(pk=job["id"]).update(trials=measured)
        found["number"] = ok(api.post(f"{model}/optimisations/{job['id']}/cancel"))["id"]
    yield found
    Optimisation.objects.filter(version__model__name=name).delete()
    api.delete(f"{model}?force=true")
    shutil.rmtree(site.models / name, ignore_errors=True)


@pytest.mark.parametrize(("method", "path"), EXAMPLES)
def test_a_request_s_example_works(api, method, path, arguments):
    example = EXAMPLES[method, path]
    assert example, "Swagger would make one up, with every field set"
    address = re.sub(r"{(\w+)}", lambda name: str(arguments[name[1]]), path)
    reply = api.request(method, address, content=json.dumps(example))
    if path.endswith("/embed_sparse"):  # Its description says that it is not implemented.
        assert reply.status_code == 424
        return
    assert reply.is_success, reply.text
    assert str(reply.status_code) in SCHEMA["paths"][path][method.lower()]["responses"]
    assert "x-ignored" not in reply.headers
    assert reply.status_code == 201 or method == "PATCH" or path not in NEW
