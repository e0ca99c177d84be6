import json

import pytest
from hypothesis import strategies as st

from inference.system import memory
from inference.tasks.text import tokens
from tests.support import heads
from tests.support.properties import for_all


@for_all(st.lists(st.integers(1, 600), min_size=1), st.booleans(), st.booleans())
def test_each_text_is_in_one_run_with_little_padding(lengths, on_gpu, may_pad):
    groups = tokens.group_by_length(lengths, on_gpu, may_pad, one_row=False)
    assert sorted(at for group in groups for at in group) == list(range(len(lengths)))
    for group in groups:
        own = [lengths[at] for at in group]
        assert own[0] == max(own)
        assert own[0] * len(own) - sum(own) <= may_pad * (1024 if on_gpu else 16)
        assert own[0] * len(own) <= (16_384 if on_gpu else 1024)


@pytest.mark.parametrize(
    ("text", "is_read_whole"),
    [("\U00010000" * 100_000, True), ("é " * 50_000, False)],
    ids=["few", "many"],
)
def test_a_long_text_with_few_tokens_asks_for_the_memory_to_read_it_all(
    tmp_path, monkeypatch, text, is_read_whole
):
    (path := tmp_path / "tokenizer.json").write_text(json.dumps(heads.letters()))
    asked = []
    monkeypatch.setattr(memory.Holding, "work", lambda _, size: asked.append(size))
    with memory.HOLDING.set(memory.Holding(memory.MemoryAccount(2**30))):
        tokens.tokenize(tokens.Encoder(path), [text], 16, truncate=True)
    assert (max(asked) > 100 * len(text)) == is_read_whole
