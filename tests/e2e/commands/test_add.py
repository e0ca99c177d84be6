import pytest

from tests.support import heads, models, needs
from tests.support.clients import Api, command, new_name, ok, refused
from tests.support.hub import hub
from tests.support.images import BLUE, send
from tests.support.registry import factor, move
from tests.support.text import embed, vectors


def test_the_commands_work_beside_a_running_server(server, api, tmp_path):
    name = new_name()
    server.command(
        "add",
        name,
        "1",
        models.write(tmp_path, models.with_external_data(2)) / "model.onnx",
        "--preset",
        "cpu",
    )
    key = server.command("key", "caller", "--model", name).stdout.strip()
    with Api(server.url, key) as caller:
        assert ok(caller.run(name, {"x": [1, 2]})) == {"y": [2, 4]}
        models.write(tmp_path, models.with_external_data(3))
        assert "is served" in server.command("add", name, "1", tmp_path, "--replace").stdout
        assert ok(caller.run(name, {"x": [1, 2]})) == {"y": [3, 6]}
    assert ok(api.get(f"/api/sessions/{name}/1"))["preset"] == "cpu"
    assert (
        "no file or folder"
        in server.command("add", name, "2", tmp_path / "absent", status=1).stderr
    )
    assert "give hf:owner/bert" in server.command("add", name, "2", "owner/bert", status=1).stderr


def test_a_command_replaces_content_only_when_told_and_past_the_examples(server, api, tmp_path):
    name = new_name()

    def add(times, *flags, status=0):
        (tmp_path / "m.onnx").write_bytes(models.times(times))
        return server.command("add", name, "1", tmp_path / "m.onnx", *flags, status=status).stderr

    add(1)
    add(1)
    assert "--replace" in add(2, status=1)
    example = {"inputs": {"x": [1]}, "tolerance": 0.6}
    ok(api.put(f"/api/models/{name}/examples/e", json=example), 201)
    assert "fails the check 'examples'" in add(2, "--replace", status=1)
    assert factor(api, name) == 1
    add(1.5, "--replace")
    assert factor(api, name) == 1.5


def test_add_with_settings_that_do_not_fit_changes_nothing(server, api, tmp_path):
    (archive := tmp_path / "words.zip").write_bytes(models.zipped(models.words()))
    name = new_name()
    done = server.command("add", name, "1", archive, "--text", '{"pooling": "max"}', status=1)
    assert "'normalize'" in done.stderr
    refused(api.get(f"/api/models/{name}"), 404)


def test_a_task_that_no_file_names_is_stated_by_its_flag(server, api, tmp_path):
    name, files = new_name(), heads.moods()
    del files["config.json"]
    stated = '{"activation": "softmax", "labels": ["a", "b", "c"], "max_tokens": 8}'
    done = server.command("add", name, "1", models.write(tmp_path, files), "--classes", stated)
    assert f"It takes texts to classify at /models/{name}:1" in done.stdout
    assert ok(heads.call(api, name, "g"))[0][0]["label"] == "c"


def test_what_was_stated_lasts_only_as_long_as_the_content(server, api, tmp_path):
    name, archive = new_name(), tmp_path / "words.zip"
    archive.write_bytes(models.zipped(models.words()))
    server.command("add", name, "1", archive, "--text", '{"pooling": "max", "normalize": false}')
    server.command("add", name, "1", archive)
    assert vectors(embed(api, name, "a e")) == [[5, 1]]
    archive.write_bytes(models.zipped(models.words() | models.sentence_files("mean")))
    server.command("add", name, "1", archive, "--replace")
    assert vectors(embed(api, name, "a e")) == [[3, 1]]


@pytest.mark.parametrize("source", ["path", "folder", "hub"])
def test_an_older_config_s_limit_comes_along_from_every_source(server, api, tmp_path, source):
    name, files = new_name(), models.words() | models.sentence_files()
    files["sentence_roberta_config.json"] = files.pop("sentence_bert_config.json")
    files["config.json"] = b'{"max_position_embeddings": 512}'
    if source == "folder":
        models.write(server.models / name / "1", files)
        ok(api.create(name))
    elif source == "path":
        server.command("add", name, "1", models.write(tmp_path, files) / "model.onnx")
    else:
        with hub(tmp_path, {"acme/old": files}) as variables:
            arguments = ("add", name, "1", "hf:acme/old", "--data-dir", server.data)
            command(*arguments, environment=server.database | variables)
    refused(embed(api, name, "a " * 9), 400, "8 tokens")


def test_add_fetches_an_export_with_its_weights_and_no_other_file(server, api, tmp_path):
    export = {f"onnx/{name}": content for name, content in models.with_external_data(3).items()}
    export |= {"onnx/model_int8.onnx": models.times(5), "config.json": b"{}", "run.py": b""}
    export["vocab.txt"] = b"a\n"
    repositories = {
        "acme/triple": export,
        "acme/two": {"a.onnx": models.times(2), "b.onnx": models.mean_colour()},
        "acme/torch": {"best.pt": b""},
    }
    with hub(tmp_path, repositories) as variables:

        def add(source, *more, status=0):
            name, where = new_name(), {"environment": server.database | variables}
            flags = (*more, "--data-dir", server.data)
            return name, command("add", name, "1", f"hf:{source}", *flags, status=status, **where)

        name, done = add("acme/triple")
        assert "--install-converter" in done.stderr  # Without a tokenizer, it still takes tensors.
        assert ok(api.run(name, {"x": [1, 2]})) == {"y": [3, 6]}
        files = ok(api.get(f"/api/models/{name}/versions/1"))["files"]
        assert files == ["config.json", "model.onnx", "model.onnx.data"]
        name, done = add("acme/two:b.onnx", "--image", '{"mean": 0, "std": 1}')
        assert "It takes images" in done.stdout
        assert ok(send(api, name, BLUE)) == {"logits": [[0, 0, 1]]}
        for source, word in (("two", "'a.onnx', 'b.onnx'"), ("torch", "no .onnx"), ("no", "404")):
            assert word in add(f"acme/{source}", status=1)[1].stderr


MINILM = "hf:Xenova/all-MiniLM-L6-v2"


@pytest.mark.long
def test_an_int8_copy_passes_and_other_vectors_of_the_same_size_do_not(server, api):
    needs.minilm()
    name = new_name()
    server.command("add", name, "1", MINILM)
    server.command("add", name, "int8", f"{MINILM}:onnx/model_quantized.onnx")
    server.command("add", name, "cls", MINILM, "--text", '{"pooling": "cls"}')
    refused(
        move(api, name, "cls", override=["signature", "examples"]), 409, "'embeddings'", "cosine"
    )
    refused(move(api, name, "1", split={"version": "cls", "percent": 1}), 409, "'embeddings'")
    ok(move(api, name, "1", split={"version": "int8", "percent": 1}))
    # The split would now be in another space than the alias's own version.
    split = {"version": "int8", "percent": 1}
    refused(move(api, name, "cls", split=split), 409, "Version cls", "Version int8")
    replace = ("add", name, "1", MINILM + ":onnx/model_quantized.onnx", "--replace")
    assert (
        "'embeddings'" in server.command(*replace, "--text", '{"pooling": "max"}', status=1).stderr
    )
    assert ok(move(api, name, "cls", override=["embeddings"]))["version"] == "cls"
