"""Examples on real models, whose scores have the near ties and rounding that tiny ones lack."""

import base64
import json
import shutil

import pytest

from benchmarks.models import photo
from tests.support import real
from tests.support.clients import new_name, ok

pytestmark = pytest.mark.real

PHOTO = base64.b64encode(photo("china")).decode()
DOCUMENTS = ["Lentils take twenty minutes.", "The Ferry leaves at six.", "Fog.", "Rain.", "Snow."]


def lowercase(is_on):
    return "tokenizer.json", lambda file: file["normalizer"].update(lowercase=is_on)


def processor(**changes):
    return "preprocessor_config.json", lambda file: file.update(changes)


@pytest.mark.parametrize(
    ("model", "inputs", "parameters", "change"),
    [
        (
            "reranker",
            {"query": "When is the Ferry?", "texts": DOCUMENTS},
            {"top_n": 3},
            lowercase(False),
        ),
        ("ner", ["Clara Novak left Helsinki 🚢 for Tallinn.", "No one."], {}, lowercase(True)),
        ("resnet50", PHOTO, {"top_k": 20}, processor(crop_pct=0.95)),
        (
            "detr",
            PHOTO,
            {"threshold": 0.5},
            processor(size={"shortest_edge": 600, "longest_edge": 1000}),
        ),
    ],
    ids=["reranker", "ner", "resnet50", "detr"],
)
def test_other_rounding_passes_and_another_file_does_not(
    api, tmp_path, model, inputs, parameters, change
):
    from ortsite.commands.add import add_source

    name, (file, edit) = new_name(), change
    changed = shutil.copytree(real.folder(model), tmp_path / "changed")
    edit(content := json.loads((changed / file).read_text()))
    (changed / file).unlink()
    (changed / file).write_text(json.dumps(content))
    (changed / "tokenizer_config.json").unlink(missing_ok=True)  # It would contradict the change.
    # With no fusion, the same sums are made in another order.
    unfused = {"session_options": {"graph_optimization_level": "disable"}}
    ok(api.put(f"/api/presets/{name}", json=unfused), 201)
    add_source(name, "1", real.folder(model))
    add_source(name, "2", real.folder(model), preset=name)
    add_source(name, "3", changed)
    url = f"/api/models/{name}"
    ok(api.put(f"{url}/examples/e", json={"inputs": inputs, "parameters": parameters}), 201)

    def examples_check(version):
        report = ok(api.post(f"{url}/aliases/production/check", json={"version": version}))
        return next(each for each in report["checks"] if each["check"] == "examples")

    assert examples_check("2")["differences"] == []
    assert not examples_check("3")["passed"]
