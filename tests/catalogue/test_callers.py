"""Who a key belongs to, and what they may do."""

import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from inference.catalogue import catalogue as catalogue_module
from inference.catalogue.callers import Caller, key_digest
from inference.catalogue.catalogue import Catalogue
from inference.catalogue.records import Snapshot
from inference.errors import Forbidden, Unauthorized, Unavailable
from tests.catalogue.records import key

SCOPES = ["read", "infer", "upload", "manage"]


def test_a_key_gives_its_scope_and_its_models():
    caller = Catalogue(Snapshot(keys=[key("secret", "upload", ["a"])])).identify("secret")
    assert (caller.name, caller.scope, caller.models) == ("key tester (se)", "upload", {"a"})


@pytest.mark.parametrize("secret", ["other", "", key_digest("secret")])
def test_a_wrong_key_is_refused_and_not_taken_for_no_key(secret):
    with pytest.raises(Unauthorized, match="unknown, or has been revoked"):
        Catalogue(Snapshot(keys=[key("secret")])).identify(secret)


def test_a_key_expires_without_a_new_snapshot(monkeypatch):
    ends = int(time.time()) + 3600
    expiring = key("secret", expires_at=datetime.fromtimestamp(ends, UTC).isoformat())
    catalogue = Catalogue(Snapshot(keys=[expiring]))
    assert catalogue.identify("secret").scope == "infer"
    monkeypatch.setattr(catalogue_module, "time", SimpleNamespace(time=lambda: ends))
    with pytest.raises(Unauthorized, match="has expired"):
        catalogue.identify("secret")


def test_a_key_s_use_is_remembered_by_the_next_catalogue():
    snapshot = Snapshot(keys=[key("used"), key("idle")])
    first = Catalogue(snapshot)
    first.identify("used")
    assert Catalogue(snapshot, previous=first).keys_used.keys() == {key_digest("used")}


@pytest.mark.parametrize("secret", [None, "secret"])
def test_no_one_is_let_in_while_the_snapshot_is_unknown(secret):
    with pytest.raises(Unavailable, match="cannot read its snapshot"):
        Catalogue(Snapshot(keys=[key("secret")], is_unknown=True)).identify(secret)


@pytest.mark.parametrize("own", SCOPES)
def test_a_scope_includes_those_before_it_and_no_others(own):
    caller, end = Caller("tester", own), SCOPES.index(own) + 1
    for scope in SCOPES[:end]:
        assert caller.require(scope) is None
    for scope in SCOPES[end:]:
        with pytest.raises(Forbidden, match=f"needs the scope '{scope}', and the key has '{own}'"):
            caller.require(scope)


def test_a_caller_with_no_key_is_asked_for_one():
    with pytest.raises(Unauthorized, match="needs an API key"):
        Caller("anonymous", "read", is_anonymous=True).require("infer")


def test_a_key_for_some_models_is_refused_for_the_others():
    caller = Caller("tester", "manage", frozenset(["a"]))
    caller.require("infer", "a")
    with pytest.raises(Forbidden, match="this key is for 'a', not 'b'"):
        caller.require("infer", "b")
    with pytest.raises(Forbidden, match="not limited to some models"):
        caller.require_all_models("this call")
