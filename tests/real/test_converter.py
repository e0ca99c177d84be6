"""The real converter, on tiny repositories that a stand-in for Hugging Face serves."""

import shutil
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from benchmarks.converted import CONVERTER_DIR
from inference.tasks.text.tokens import Encoder
from ortsite.hub.conversion import convert
from ortsite.hub.environment import Environment
from ortsite.hub.plans import for_export
from tests.support import models, samples
from tests.support.clients import Api, command, new_name, ok
from tests.support.converter import LocalRepository
from tests.support.hub import hub
from tests.support.text import embed, vectors

pytestmark = [pytest.mark.real, pytest.mark.usefixtures("folder")]  # which installs the converter


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, environment = tmp_path_factory.mktemp("tiny"), Environment(CONVERTER_DIR, True)
    with environment.held():
        environment.prepare()
        assert environment.run(Path(__file__).with_name("make_repositories.py"), folder) == 0
    return folder


@pytest.fixture(scope="module")
def api(server):
    with Api(server.url, server.key) as client:
        yield client


@pytest.fixture
def add(server, folder, tmp_path):
    """Shares the installed environment, but keeps no exports, so each test really converts."""
    (tmp_path / "environment").symlink_to(CONVERTER_DIR / "environment")

    def add(repository, status=0, more=()):
        root, name = folder / repository, new_name()
        files = {str(p.relative_to(root)): p.read_bytes() for p in root.rglob("*") if p.is_file()}
        with hub(tmp_path / "hub", {"acme/tiny": files | dict(more)}) as variables:
            where = ("--data-dir", server.data, "--converter-dir", tmp_path)
            arguments = ("add", name, "1", "hf:acme/tiny", *where)
            return name, command(*arguments, environment=server.database | variables, status=status)

    return add


@pytest.mark.parametrize(
    ("repository", "outputs"),
    [
        ("sharded", ["last_hidden_state"]),
        ("deberta", ["logits"]),
        ("modernbert", ["logits"]),
        ("vit", ["last_hidden_state"]),
        ("clip", ["image_embeds"]),
        ("siglip", ["pooler_output"]),
    ],
)
def test_other_kinds_are_converted(api, add, repository, outputs):
    name, done = add(repository)
    assert "The model agrees" in done.stderr
    assert [*ok(api.get(f"/api/models/{name}/versions/1"))["outputs"]] == outputs


@pytest.mark.parametrize("repository", ["dense", "t5", "qwen"])
def test_a_dense_module_is_kept(api, add, repository):
    assert vectors(embed(api, add(repository)[0], "ferry")) == [[3, 4]]


def test_a_second_conversion_makes_the_same_files(api, add, tmp_path):
    first, _ = add("dense")
    shutil.rmtree(tmp_path / "exports")
    second, _ = add("dense")
    found = [ok(api.get(f"/api/models/{name}/versions/1")) for name in (first, second)]
    assert found[0]["digest"] == found[1]["digest"]


def test_an_export_s_vocabulary_becomes_a_tokenizer(api, add):
    files = models.words() | models.sentence_files()
    del files["tokenizer.json"]
    # [CLS], a and [SEP] have the ids 2, 5 and 3.
    assert vectors(embed(api, add("sharded", more=files)[0], "A")) == [pytest.approx([10 / 3, 1])]


@pytest.mark.parametrize(
    ("repository", "vocabulary"),
    [
        ("FacebookAI/roberta-base", ["vocab.json", "merges.txt"]),
        ("FacebookAI/xlm-roberta-base", ["sentencepiece.bpe.model"]),
    ],
)
def test_a_tokenizer_that_is_made_is_like_the_repository_s_own(tmp_path, repository, vocabulary):
    def read(name):
        return Path(hf_hub_download(repository, name))

    files = {name: read(name).read_bytes() for name in ("config.json", *vocabulary)}
    without = LocalRepository(tmp_path, files)
    (tmp_path / "environment").symlink_to(CONVERTER_DIR / "environment")
    made = convert(without, for_export(without, "model.onnx"), Environment(tmp_path))
    ours, theirs = Encoder(made / "tokenizer.json"), Encoder(read("tokenizer.json"))
    for text in samples.TEXTS[:7]:
        assert ours.tokenizer.encode(text).ids == theirs.tokenizer.encode(text).ids


@pytest.mark.parametrize(
    ("repository", "words"),
    [
        ("trap", "could run code"),
        ("headless", "lacks weights that an entity tagger needs: classifier.bias"),
        ("unknown", "has no model_type 'acme'"),
        ("cut", "loading the model failed"),
    ],
)
def test_what_cannot_be_converted_is_refused_with_the_reason(add, folder, repository, words):
    assert words in add(repository, status=1)[1].stderr
    assert not (folder / "sprung").exists()
