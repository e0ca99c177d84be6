import pytest

from inference.errors import BadRequest
from ortsite.hub import plans
from tests.support import models
from tests.support.converter import LocalRepository

TEXT, IMAGES = {"vocab.txt": b""}, {"preprocessor_config.json": {}}


def repository(tmp_path, architecture, files, **config):
    config = {"model_type": "any", "architectures": [architecture], **config}
    files = {"config.json": config, "model.safetensors": b"", **files}
    return LocalRepository(
        tmp_path, {name: each for name, each in files.items() if each is not None}
    )


@pytest.mark.parametrize(
    ("architecture", "files", "labels", "head"),
    [
        ("BertModel", TEXT, 0, plans.TEXT_EMBEDDER),
        ("RobertaForMaskedLM", TEXT, 0, plans.TEXT_EMBEDDER),
        ("Qwen3ForCausalLM", TEXT | models.sentence_files(), 0, plans.TEXT_EMBEDDER),
        ("BertForSequenceClassification", TEXT | models.sentence_files(), 1, plans.TEXT_EMBEDDER),
        ("BertForSequenceClassification", TEXT, 1, plans.RERANKER),
        ("BertForSequenceClassification", TEXT, 2, plans.TEXT_CLASSIFIER),
        ("BertForTokenClassification", TEXT, 9, plans.TAGGER),
        ("ResNetForImageClassification", IMAGES, 5, plans.IMAGE_CLASSIFIER),
        ("DetrForObjectDetection", IMAGES, 5, plans.DETECTOR),
        ("Dinov2Model", IMAGES, 0, plans.IMAGE_EMBEDDER),
        ("CLIPModel", TEXT | IMAGES, 0, plans.CLIP),
    ],
)
def test_the_head_follows_from_the_files(tmp_path, architecture, files, labels, head):
    found = repository(tmp_path, architecture, files, id2label=dict.fromkeys(range(labels), "a"))
    plan = plans.for_model(found, None)
    assert plan.head == head
    assert plan.makes_tokenizer == ("vocab.txt" in plan.files) == (head.takes == "text")


OWN_MODULE = [{"type": "custom_st.Transformer"}, {"type": "sentence_transformers.models.Pooling"}]
SHARDED = {"model.safetensors": None, "run.py": b"", "a.bin": b""}


def shards(*names):
    return {"model.safetensors.index.json": {"weight_map": dict(enumerate(names))}}


@pytest.mark.parametrize(
    ("architecture", "files", "config", "words"),
    [
        ("GPT2LMHeadModel", TEXT, {}, "it is a 'GPT2LMHeadModel'"),
        ("BertForQuestionAnswering", TEXT, {}, "it is a 'BertForQuestionAnswering'"),
        ("Wav2Vec2Model", {"preprocessor_config.json": {"sampling_rate": 1}}, {}, "'Wav2Vec2"),
        ("BlipModel", TEXT | IMAGES, {}, "it is a 'BlipModel'"),
        ("BertModel", TEXT, {"auto_map": {"AutoModel": "own.Model"}}, "auto_map, in config.json"),
        ("BertModel", TEXT | {"tokenizer_config.json": {"auto_map": ["a"]}}, {}, "never runs"),
        ("BertModel", TEXT | {"modules.json": OWN_MODULE}, {}, "'custom_st.Transformer'"),
        ("BertModel", TEXT | models.sentence_files("mean", "LSTM"), {}, "'LSTM'"),
        ("BertModel", TEXT | {"modules.json": [1]}, {}, "an array of objects"),
        ("BertModel", TEXT, {"quantization_config": {"bits": 4}}, "quantised"),
        ("BertModel", TEXT, {"model_type": None}, "no model_type"),
        ("", {}, {"model_type": None, "pretrained_cfg": {}}, "timm"),
        ("BertModel", {}, {}, "none of 'tokenizer.json', 'vocab.txt'"),
        ("ViTForImageClassification", {}, {}, "none of 'preprocessor_config.json'"),
        ("BertModel", TEXT | {"config.json": None}, {}, "no config.json"),
        ("BertModel", TEXT | {"config.json": b"{"}, {}, "not valid JSON"),
        ("BertModel", TEXT | {"model.safetensors": None, "best.pt": b""}, {}, "no .onnx file"),
        ("BertModel", TEXT | SHARDED | shards("../a.safetensors"), {}, "'../a.safetensors'"),
        ("BertModel", TEXT | SHARDED | shards("run.py", "a.bin"), {}, "'a.bin', 'run.py'"),
    ],
)
def test_a_refusal_names_its_cause_before_any_weights_are_fetched(
    tmp_path, architecture, files, config, words
):
    found = repository(tmp_path, architecture, files, **config)
    with pytest.raises(BadRequest) as refusal:
        plans.for_model(found, None)
    assert words in str(refusal.value)
    assert all(name.endswith(".json") for name in found.downloaded)


def test_a_pickle_is_read_only_if_there_is_nothing_else_or_it_is_named(tmp_path):
    files = TEXT | models.sentence_files("mean", "Dense", "Dense") | {"pytorch_model.bin": b""}
    for name in ("2_Dense/pytorch_model.bin", "3_Dense/pytorch_model.bin"):
        files[name] = b""
    found = repository(tmp_path, "BertModel", files | {"3_Dense/model.safetensors": b""})
    plan = plans.for_model(found, None)
    assert plan.pickles == ["2_Dense/pytorch_model.bin"]
    assert plan.files.keys() == {"config.json", "vocab.txt", "model.safetensors", *plan.pickles}
    assert "model.safetensors" not in plans.for_model(found, "pytorch_model.bin").files


def test_shards_come_along(tmp_path):
    parts = {"1.safetensors": b"", "2.safetensors": b""}
    found = repository(tmp_path, "BertModel", TEXT | SHARDED | shards(*parts) | parts)
    assert plans.for_model(found, None).files.keys() > parts.keys()


def test_a_transformer_in_a_folder_of_its_own_is_found(tmp_path):
    own = {"config.json": {"model_type": "bert"}, "pytorch_model.bin": b"", **TEXT}
    files = {f"0_BERT/{name}": each for name, each in own.items()} | {"config.json": {}}
    plan = plans.for_model(LocalRepository(tmp_path, files), None)
    assert plan.files == {name: f"0_BERT/{name}" for name in own}


def test_an_export_needs_the_converter_only_for_a_file_that_cannot_be_read(tmp_path):
    def plan(files):
        return plans.for_export(LocalRepository(tmp_path, files), "onnx/model.onnx")

    assert plan({}) is plan(TEXT | {"onnx/tokenizer.json": b""}) is None
    assert plan(TEXT).makes_tokenizer
