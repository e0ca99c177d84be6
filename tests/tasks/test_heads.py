"""A model with a head, such as a classifier, is never taken for an embedder."""

import pytest

from inference.errors import BadRequest
from inference.tasks.image.task import IMAGE
from tests.tasks.versions import HIDDEN, MEAN, PICTURE, PIXELS, config, target


@pytest.mark.parametrize(
    ("files", "outputs", "words"),
    [
        (config("BertForTokenClassification"), {"logits": ("N", "S", 9)}, "a NER model"),
        (config("BertForTokenClassification"), {"output_0": ("N", "S", 9)}, "a NER model"),
        (config("BertForTokenClassification", num_labels=32), {"y": ("N", "S", 32)}, "a NER model"),
        (config("BertForSequenceClassification"), {"logits": ("N", 1)}, "reranker"),
        (config("BertForMaskedLM"), {"logits": ("N", "S", 99)}, "'BertForMaskedLM'"),
        (config("BertForMaskedLM"), {"output_0": ("N", "S", 99)}, "a masked language model"),
        (
            config("GPT2LMHeadModel"),
            {"logits": ("N", "S", 99), "present.0.key": ("N", 2, "S", 16)},
            "a text generator",
        ),
        (
            config("BertForQuestionAnswering"),
            {"start_logits": ("N", "S"), "end_logits": ("N", "S")},
            "question-answering",
        ),
        ({}, {"logits": ("N", "S", 9)}, "a classifier or another head"),
    ],
)
def test_a_head_is_named_whatever_is_stated(text, files, outputs, words):
    for stated in (
        {"max_tokens": 9},
        MEAN,
        MEAN | {"pooling": "none"},
        MEAN | {"output": min(outputs)},
    ):
        problem = text(files, outputs, **stated)["problem"]
        assert words in problem
        assert "pooling" not in problem


@pytest.mark.parametrize("name", ["last_hidden_state", "output_0"])
@pytest.mark.parametrize("architecture", ["BertForMaskedLM", "BertForSequenceClassification"])
def test_an_export_of_hidden_states_embeds_whatever_its_checkpoint_was(text, name, architecture):
    assert text(config(architecture), {name: ("N", "S", 32)}, **MEAN)["output"] == name


def test_beside_hidden_states_the_logits_cannot_be_chosen(text):
    both = HIDDEN | {"logits": ("N", 1)}
    assert text({}, both, **MEAN)["output"] == "last_hidden_state"
    assert "'logits' has scores" in text({}, both, pooling="none", normalize=False)["problem"]


@pytest.mark.parametrize(
    ("outputs", "files", "stated", "embedding"),
    [
        ({"last_hidden_state": ("N", 5, 32), "pooler_output": ("N", 32)}, {}, {}, "pooler_output"),
        ({"pooler_output": ("N", 32), "image_embeds": ("N", 16)}, {}, {}, "image_embeds"),
        ({"last_hidden_state": ("N", 5, 32)}, {}, {}, "last_hidden_state"),
        ({"pooler_output": ("N", 32, 1, 1)}, {}, {"output": "pooler_output"}, "pooler_output"),
        ({"y": ("N", 16)}, config("CLIPVisionModelWithProjection", projection_dim=16), {}, "y"),
        ({"y": ("N", "D")}, config("Dinov2Model"), {}, "y"),
        ({"y": ("N", 32)}, config("ViTForImageClassification"), {}, "y"),
        ({"y": ("N", 16)}, {"config.json": {"num_classes": 0}}, {}, "y"),
        ({"y": ("N", 16)}, {}, {"embedding": "y"}, "y"),
    ],
)
def test_an_embedder_has_no_top_classes(image, outputs, files, stated, embedding):
    found = image(outputs, files, **stated)
    assert (found["output"], found["embedding"]) == (None, embedding)
    with pytest.raises(BadRequest, match="dimensions are not classes"):
        IMAGE.decode_files(target(PIXELS, outputs, image=found), [PICTURE], {"top": 1})


@pytest.mark.parametrize(
    ("outputs", "files"),
    [
        ({"y": ("N", 3)}, {}),
        ({"y": ("N", 3), "features": ("N", 32)}, {}),
        ({"y": ("N", 3)}, config("ViTForImageClassification")),
        ({"logits": ("N", "C")}, config("ViTModel")),
        ({"y": ("N", 3)}, config("ViTModel")),
        ({"features": ("N", 3)}, {"labels.txt": b"a\nb\nc"}),
    ],
)
def test_a_classifier_is_no_embedder_even_without_labels(image, outputs, files):
    found = image(outputs, files)
    assert (found["output"], found["embedding"]) == (next(iter(outputs)), None)
