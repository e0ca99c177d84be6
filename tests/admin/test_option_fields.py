from hypothesis import given
from hypothesis import strategies as st

from inference.admin.option_fields import OptionField
from inference.tasks.text.embedding.settings import STATED

FIELD = OptionField("prompts", STATED.fields["prompts"])


def test_quotes_keep_a_space_at_the_end():
    typed = 'query="query: "\r\npassage = passage:'
    assert FIELD.clean(typed) == {"query": "query: ", "passage": "passage:"}


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")) | st.just("true"))
def test_a_prompt_that_is_shown_and_saved_again_stays_the_same(prompt):
    assert FIELD.clean(FIELD.prepare_value({"query": prompt})) == {"query": prompt}
