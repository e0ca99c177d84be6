"""Each token is traced to its characters, whatever the tokenizer has done to them."""

import json
import string
import unicodedata
from functools import cache

import pytest
from hypothesis import strategies as st

from inference.tasks.text.tokens import Encoder
from tests.support import head_samples, heads
from tests.support.properties import for_all

AWKWARD = [
    *"aZéİßﬁ½…東김😀𐀀▁#.' \t\n\0",
    *"\u00a0\u00ad\u200b\u200d\u0301\u0323\u1100\u1161\u11a8\ufe0f\U0010ffff",
    *("[SEP]", "[UNK]", "<unk>", "</s>", "<mask>", "Paris", "``", "ｶﾞ", "कि", "´\u0e33"),  # noqa: RUF001
]
TEXTS = st.lists(st.sampled_from(AWKWARD) | st.characters(codec="utf-8"), max_size=12).map("".join)


@cache
def from_hub(name):
    return Encoder(heads.hub_tokenizer(name))


def made(tmp_path, **changes):
    (path := tmp_path / "tokenizer.json").write_text(json.dumps(heads.letters() | changes))
    return Encoder(path)


def pieces(encoder, text):
    return [text[start:end] for start, end in encoder.locate(text)[1]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("😀 Éa", ["😀", "É", "a"]),
        ("a😀a a", ["a😀a", "a"]),
        ("😀.😀 東京b", ["😀", ".", "😀", "東", "京", "b"]),
        ("e\u0301x\u200by", ["e", "x", "y"]),
        ("😀[SEP]a [UNK] b", ["😀", "[SEP]", "a", "[UNK]", "b"]),
        (" \n", []),
    ],
)
def test_spans_count_the_original_s_characters(tmp_path, text, expected):
    assert pieces(made(tmp_path), text) == expected


def test_characters_that_are_normalised_together_do_not_shift_what_follows(tmp_path):
    quotes = {"type": "Replace", "pattern": {"String": "``"}, "content": "q"}
    encoder = made(
        tmp_path, normalizer={"type": "Sequence", "normalizers": [quotes, {"type": "NFKC"}]}
    )
    text = "``a " + unicodedata.normalize("NFD", "김 é") + " ﬁb"
    assert encoder.locate(text)[1] == [(0, 1), (2, 3), (4, 5), (8, 9), (11, 12), (11, 12), (12, 13)]


@pytest.fixture(scope="module")
def stripping(tmp_path_factory):
    """Has the kinds of normaliser that DeBERTa's tokenizers have, and a token for each letter."""
    merging = {"type": "Replace", "pattern": {"Regex": r"\s{2,}|[\n\r\t]"}, "content": " "}
    strip = {"type": "Strip", "strip_left": True, "strip_right": True}
    vocabulary = [[token, -1.0] for token in (*heads.SPECIAL, "▁", *string.ascii_lowercase)]
    return made(
        tmp_path_factory.mktemp("stripping"),
        normalizer={"type": "Sequence", "normalizers": [merging, {"type": "NFC"}, strip]},
        pre_tokenizer={"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"},
        model={"type": "Unigram", "unk_id": 1, "vocab": vocabulary},
    )


@for_all(st.lists(st.sampled_from([*"ab \n\x85\u00a0\u3000\u0301東", "[SEP]"]), max_size=8))
def test_white_space_that_is_stripped_or_merged_shifts_no_letter(stripping, parts):
    text = "".join([*parts, "q", *parts])
    ids, spans = stripping.locate(text)
    assert text[slice(*spans[ids.index(stripping.tokenizer.token_to_id("q"))])] == "q"


def test_an_unknown_token_is_told_from_its_name_after_stripped_space(stripping):
    assert pieces(stripping, "a\u00a0b\u3000[UNK]c")[1:] == ["a", "\u00a0", "b", "[UNK]", "c", "c"]


@pytest.mark.slow
@pytest.mark.parametrize("name", head_samples.TOKENIZERS)
def test_the_spans_are_those_of_transformers(name):
    texts, recorded = head_samples.texts(head_samples.TINY_TOKENS), head_samples.recorded()
    for text, expected in zip(texts, recorded[name]["spans"], strict=True):
        assert list(map(list, from_hub(name).locate(text)[1])) == expected, text


@pytest.mark.slow
@pytest.mark.parametrize("name", head_samples.TOKENIZERS)
@for_all(TEXTS)
def test_whatever_comes_before_a_word_its_span_is_right(name, before):
    text = f"{before} the {before}"
    ids, spans = from_hub(name).locate(text)
    assert len(ids) == len(spans)
    assert all(0 <= start <= end <= len(text) for start, end in spans)
    assert (len(before) + 1, len(before) + 4) in spans


@pytest.mark.slow
def test_spans_are_on_their_letters_where_those_of_transformers_are_one_off(tmp_path):
    assert pieces(from_hub("unigram"), "\x1fParis") == ["Paris"]
    roberta = json.loads(heads.hub_tokenizer("bytes").read_text())
    for part in ("pre_tokenizer", "post_processor"):
        roberta[part]["add_prefix_space"] = True
    assert pieces(made(tmp_path, **roberta), " Rome<s>Paris") == ["Rome", "<s>", "Paris"]


@pytest.mark.slow
def test_a_sign_that_is_spelled_out_keeps_its_variation_selector():
    assert pieces(from_hub("unigram"), "a ½\ufe0f b") == ["a", "½\ufe0f", "b"]
