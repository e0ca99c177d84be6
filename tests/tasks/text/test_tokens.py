from hypothesis import strategies as st

from inference.tasks.text import tokens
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
