from copy import deepcopy
from dataclasses import fields

import pytest

from inference.errors import BadRequest
from inference.schema.options import PRESET_OPTIONS, Options, clean_request_options, resolve


def options(preset=None, **own):
    return resolve(preset, clean_request_options(own))


@pytest.mark.parametrize("name", ["enable_cuda_graph", "user_compute_stream", "gpu_external_alloc"])
def test_unsafe_provider_options_are_refused(name):
    with pytest.raises(BadRequest, match=f"{name} is not allowed"):
        options(cuda={name: "1"})


def test_the_options_in_effect_have_exactly_a_preset_s_fields():
    assert {each.name for each in fields(Options)} == PRESET_OPTIONS.fields.keys()


@pytest.mark.parametrize(
    ("preset", "own", "device"),
    [
        (None, {}, "cpu"),
        ({}, {}, "auto"),
        ({"device": "cuda"}, {}, "cuda"),
        ({"device": "cuda"}, {"cuda": False}, "cpu"),
        ({"device": "cpu"}, {"cuda": 0}, "cuda"),
    ],
)
def test_the_device_is_the_session_s_or_else_the_preset_s_or_else_the_cpu(preset, own, device):
    assert options(preset, **own).device == device


def test_a_session_overrides_its_preset_one_option_at_a_time():
    preset = {
        "max_batch_size": 8,
        "session_options": {"logid": "a", "config_entries": {"kept": "1", "changed": "1"}},
        "cuda_options": {"use_tf32": True},
    }
    unchanged = deepcopy(preset)
    chosen = options(preset, cuda=1, session_options={"config_entries": {"changed": "2"}})
    assert chosen == Options(
        device="cuda",
        max_batch_size=8,
        session_options={"logid": "a", "config_entries": {"kept": "1", "changed": "2"}},
        cuda_options={"use_tf32": True, "device_id": 1},
    )
    assert preset == unchanged


def test_an_override_replaces_a_list_and_can_turn_an_option_off():
    before = Options(keep_warm=True, extensions=["a.so"], request_timeout=5)
    after = before.overridden({"keep_warm": False, "extensions": ["b.so"]})
    assert after == Options(extensions=["b.so"], request_timeout=5)


def test_a_default_entry_gives_way_to_the_user_s():
    chosen = Options().with_session_options(config_entries={"a": "user"})
    entries = chosen.with_default_entries({"a": "ours", "b": "ours"}).session_options
    assert entries == {"config_entries": {"a": "user", "b": "ours"}}


def test_only_the_options_that_are_set_are_written():
    chosen = Options(max_batch_size=8, session_options={"enable_mem_reuse": False})
    written = {"device": "cpu", "max_batch_size": 8, "session_options": {"enable_mem_reuse": False}}
    assert chosen.to_json() == written


def test_both_ways_to_name_a_library_make_one_list():
    own = {"extensions": ["a.so", "b.so", "a.so"], "ortextensions_path": "c.so"}
    assert clean_request_options(own) == {"extensions": ["a.so", "b.so", "c.so"]}
