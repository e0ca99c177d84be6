"""Which version a name leads to."""

import random

import pytest

from inference.catalogue.callers import OPERATOR, Caller
from inference.catalogue.catalogue import Catalogue
from inference.catalogue.records import Snapshot
from inference.errors import NotFound
from tests.catalogue.records import alias, session


def serving(labels, *aliases, default=None):
    sessions = [session("churn", label) for label in labels]
    defaults = {"churn": default} if default else {}
    return Catalogue(Snapshot(sessions=sessions, aliases=aliases, defaults=defaults))


def label(catalogue, name):
    return catalogue.resolve("churn", name, OPERATOR).label


def test_a_label_and_an_alias_each_lead_to_their_version():
    catalogue = serving("123", alias("churn", "stable", "2"))
    assert [label(catalogue, name) for name in ("1", "3", "stable")] == ["1", "3", "2"]


@pytest.mark.parametrize(
    ("labels", "expected"), [(["9", "10", "2"], "10"), (["9", "summer", "autumn"], "autumn")]
)
def test_latest_is_the_highest_number_or_else_the_newest(labels, expected):
    assert label(serving(labels), "latest") == expected


@pytest.mark.parametrize(("default", "expected"), [("1", "1"), ("production", "2")])
def test_a_caller_who_names_no_version_gets_the_default(default, expected):
    catalogue = serving("123", alias("churn", "production", "2"), default=default)
    assert label(catalogue, None) == expected


def test_no_version_becomes_the_default_by_itself():
    with pytest.raises(NotFound, match="'churn' has no default version"):
        label(serving("1"), None)


@pytest.mark.parametrize("name", [None, "production"])
def test_no_other_version_stands_in_for_one_that_is_not_served(name):
    catalogue = serving("1", alias("churn", "production", "2"), default="production")
    with pytest.raises(NotFound, match="'production' names version '2', which is not served"):
        label(catalogue, name)


def test_an_unknown_version_s_error_lists_those_that_are_served():
    with pytest.raises(NotFound, match=r"no served version '3', only '1'.*'2'"):
        label(serving("12"), "3")


def test_a_near_name_is_suggested_only_to_a_caller_who_may_use_it():
    catalogue, outsider = serving("1"), Caller("outsider", "infer", frozenset(["chrun"]))
    with pytest.raises(NotFound, match=r"^Request for unknown model: .*did you mean 'churn'"):
        catalogue.route("chrun", "1", OPERATOR)
    with pytest.raises(NotFound, match=r"'chrun' is not served$"):
        catalogue.route("chrun", "1", outsider)


@pytest.mark.parametrize(("draw", "expected"), [(0.09, "2"), (0.11, "1")])
def test_a_split_takes_its_share_of_the_default_too(monkeypatch, draw, expected):
    split = alias("churn", "production", "1", split="2", split_percent=10)
    catalogue = serving("12", split, default="production")
    monkeypatch.setattr(random, "random", lambda: draw)
    assert catalogue.route("churn", None, OPERATOR).choose().label == expected
    assert catalogue.route("churn", "1", OPERATOR).choose().label == "1"


def test_a_split_that_is_not_served_gets_no_requests():
    catalogue = serving("1", alias("churn", "stable", "1", split="2", split_percent=100))
    assert catalogue.route("churn", "stable", OPERATOR).choose().label == "1"


def test_only_what_the_alias_s_own_version_answers_is_shadowed():
    both = alias("churn", "stable", "1", split="2", shadow="3", shadow_percent=100)
    route = serving("123", both).route("churn", "stable", OPERATOR)
    assert route.shadow.label == "3"
    assert route.is_shadowed(route.main)
    assert not route.is_shadowed(route.split)
