"""What a catalogue keeps from the one before it, and what it lists."""

from inference.catalogue.callers import Caller
from inference.catalogue.catalogue import Catalogue
from inference.catalogue.records import Snapshot
from tests.catalogue.records import alias, session


def test_a_version_is_made_anew_only_if_its_record_or_preset_has_changed():
    plain, tuned = session("m", "1"), session("m", "2", preset="fast")
    before = Catalogue(Snapshot({"fast": {}}, [plain, tuned, session("m", "3")]))
    changed = Snapshot({"fast": {"max_batch_size": 8}}, [plain, tuned, session("m", "3")])
    after = Catalogue(changed, previous=before)
    kept = [after.find("m", label) is before.find("m", label) for label in "123"]
    assert kept == [True, False, False]
    assert after.find("m", "2").options.max_batch_size == 8


def test_what_a_preset_keeps_warm_is_wanted_before_what_an_alias_needs():
    sessions = [*(session("m", label) for label in "12345"), session("m", "6", preset="hot")]
    named = alias("m", "stable", "4", split="3", previous="2", shadow="1")
    catalogue = Catalogue(Snapshot({"hot": {"keep_warm": True}}, sessions, [named]))
    assert [served.label for served in catalogue.wanted_warm()] == list("64321")


def test_a_caller_sees_only_the_models_that_it_may_use():
    catalogue = Catalogue(Snapshot(sessions=[session("a", "1"), session("b", "1")]))

    def seen(*models):
        return [each.model for each in catalogue.visible_to(Caller("", "read", frozenset(models)))]

    assert (seen(), seen("b")) == (["a", "b"], ["b"])
