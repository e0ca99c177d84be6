import json
from dataclasses import asdict, replace

import orjson
from hypothesis import strategies as st

from inference.catalogue.records import LISTS, Snapshot, snapshot_text
from tests.catalogue.records import alias, key, session
from tests.support.properties import for_all

TEXTS = st.lists(st.text(st.sampled_from('\n]},"\\a\u2028'), max_size=6), max_size=3)


def text_of(snapshot):
    others = {"presets": snapshot.presets, "defaults": snapshot.defaults}
    return snapshot_text(others, {name: getattr(snapshot, name) for name in LISTS})


@for_all(TEXTS, TEXTS, TEXTS)
def test_a_snapshot_is_json_and_reads_back_whatever_its_texts(versions, aliases, keys):
    snapshot = Snapshot(
        {each: {} for each in keys},
        [session("m", each) for each in versions],
        [alias("m", each, "1") for each in aliases],
        dict.fromkeys(versions, "1"),
        [key("secret", models=[each]) for each in keys],
    )
    text = text_of(snapshot)
    stored = json.loads(text)
    assert stored["sessions"] == json.loads(orjson.dumps(snapshot.sessions))
    for written in (text, orjson.dumps(stored)):  # An earlier release wrote it on one line.
        assert text_of(Snapshot.parse(written)) == text


def test_only_the_records_that_changed_are_parsed_again():
    sessions = [session("m", label) for label in "123"]
    first = Snapshot.parse(text_of(Snapshot(sessions=sessions)))
    sessions[1] = replace(sessions[1], preset="cpu")
    second = Snapshot.parse(text_of(Snapshot(sessions=sessions)), first)
    pairs = zip(first.sessions, second.sessions, strict=True)
    assert [old is new for old, new in pairs] == [True, False, True]
    assert second.sessions[1].preset == "cpu"


def test_a_key_of_an_earlier_release_has_no_limits():
    stored = json.loads(text_of(Snapshot()))
    fields = asdict(key("secret"))
    del fields["requests_per_minute"], fields["max_concurrent"]
    (found,) = Snapshot.parse(orjson.dumps(stored | {"keys": [fields]})).keys
    assert (found.requests_per_minute, found.max_concurrent) == (None, None)
