from hypothesis import strategies as st

from inference.admin.versions import previews
from inference.tasks.task import Preview
from tests.support.properties import for_all


@for_all(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 4)), max_size=6))
def test_the_text_is_shown_once_however_its_entities_overlap(spans):
    entities = [{"label": "x", "start": start, "end": start + size} for start, size in spans]
    pieces = previews.context(Preview(text="abcdefghi", entities=entities))["pieces"]
    assert "".join(text for text, _ in pieces) == "abcdefghi"
    marked = {letter for text, entity in pieces if entity for letter in text}
    assert marked == {
        letter for start, size in spans for letter in "abcdefghi"[start : start + size]
    }
