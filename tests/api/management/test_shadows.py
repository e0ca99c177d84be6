from tests.support import models
from tests.support.clients import eventually, ok, refused
from tests.support.models import INT64, build, node, tensor
from tests.support.registry import Model
from tests.support.text import embed, state, vectors, words


def test_a_shadow_is_compared_and_never_affects_the_reply(api):
    model = Model(api, models.times(1), models.times(1.5), models.identity(INT64))

    def results(field):
        assert ok(api.run(model.name, {"x": [4]}, "production")) == {"y": [4]}
        found = model.alias()["shadow"]["results"]
        return found[field] and found

    ok(model.move("1", shadow={"version": "2", "percent": 100}))
    assert eventually(lambda: results("compared"))["largest_difference"] == 2
    assert ok(api.get(f"/api/sessions/{model.name}/2"))["execution_count"] == 0
    ok(model.move("1", shadow={"version": "3", "percent": 100}))
    assert eventually(lambda: results("failed"))["compared"] == 0


def test_a_shadow_that_cannot_keep_up_is_dropped(api):
    quick = build(
        [node("Cast", "steps", "y", to=1)], [tensor("steps", [], INT64)], [tensor("y", [])]
    )
    model = Model(api, quick, models.looping())
    ok(model.move("1", shadow={"version": "2", "percent": 100}))
    for _ in range(60):
        assert ok(api.run(model.name, {"steps": 2000}, "production")) == {"y": 2000}
    assert model.alias()["shadow"]["results"]["dropped"] > 0
    ok(model.move("1"))


def test_an_alias_keeps_its_text_callers_and_a_shadow_pools_its_own_way(api):
    name = words(api, models.sentence_files())
    alias = f"/api/models/{name}/aliases/production"
    ok(api.upload(name, models.zipped(models.words()), "2"), 201)
    refused(api.put(alias, json={"version": "2"}), 409, "does not take text")
    ok(state(api, name, "2", pooling="max", normalize=False))
    ok(api.put(alias, json={"version": "1", "shadow": {"version": "2", "percent": 100}}))

    def compared():
        assert vectors(embed(api, name, "a e")) == [[3, 1]]
        return ok(api.get(alias))["shadow"]["results"]["largest_difference"]

    assert eventually(compared) == 2
