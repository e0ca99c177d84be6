"""One description of a value gives both its check and its schema."""

import pytest
from jsonschema import Draft4Validator

from inference.errors import BadRequest
from inference.schema.option_kinds import (
    Body,
    Choice,
    Flag,
    Group,
    ListOf,
    Number,
    Numbers,
    String,
    Table,
    Text,
    Whole,
)

SIZE = {"size": Whole(lowest=1, highest=9)}
KINDS = [
    *(Flag(), Whole(lowest=1, highest=9), Number(lowest=0.5, highest=9), Text(), String()),
    Choice(choices=("on", "off"), synonyms={"no": "off"}),
    ListOf(item=Whole(lowest=1), longest=2),
    Numbers(item=Number(lowest=1), longest=2),
    Table(item=Whole(lowest=1)),
    Group(fields=SIZE),
    Group(fields=SIZE, takes_others=True),
    Body(fields=SIZE, required=("size",)),
]
VALUES = [
    *(True, False, -1, 0, 1, 9, 10, 0.4, 0.5, 9.5, "", "1", "on", "OFF", "no", "a" * 1025),
    *([], [0], [1, 2], [1, 2, 3], [[1]]),
    *({}, {"size": 0}, {"size": 1}, {"size": "1"}, {"other": 1}, {"size": 1, "other": 1}),
]


def test_an_unknown_name_is_refused_with_its_near_match():
    with pytest.raises(BadRequest, match=r"^top: unknown option 'sise'; did you mean 'size'"):
        Group(fields=SIZE).clean({"sise": 1}, "top")
    with pytest.raises(BadRequest, match=r"^the body: unknown key 'sise'; did you mean 'size'"):
        Body(fields=SIZE).clean({"sise": 1}, "the body")


def test_a_group_that_takes_others_keeps_them_and_can_list_them():
    group = Group(fields=SIZE, takes_others=True)
    cleaned = group.clean({"size": "2", "note": None, "tags": ["1"]}, "top")
    assert cleaned == {"size": 2, "note": None, "tags": ["1"]}
    assert group.others(cleaned) == ["note", "tags"]


def test_a_required_field_may_be_neither_missing_nor_null():
    body = Body(fields=SIZE, required=("size",))
    with pytest.raises(BadRequest, match="the body needs `size`"):
        body.clean({}, "the body")
    with pytest.raises(BadRequest, match=r"^size: expected an integer from 1 to 9, got null"):
        body.clean({"size": None}, "the body")


def test_a_null_is_left_out_kept_or_refused_as_its_field_says():
    group = Group(fields={null: Whole(null=null) for null in ("unset", "kept", "refused")})
    assert group.clean({"unset": None, "kept": None}, "top") == {"kept": None}
    with pytest.raises(BadRequest, match=r"top\.refused: expected an integer"):
        group.clean({"refused": None}, "top")
    fields = group.schema()["properties"]
    assert [name for name in fields if fields[name].get("nullable")] == ["kept"]


def test_a_refused_option_may_only_be_turned_off():
    group = Group(refused={"risky": "it is unsafe"})
    assert [group.clean({"risky": off}, "top") for off in (None, False, "0")] == [{}] * 3
    with pytest.raises(BadRequest, match=r"top\.risky is not allowed: it is unsafe"):
        group.clean({"risky": True}, "top")


def test_an_error_names_the_whole_path_and_stores_no_value():
    body = Body(fields={"option": Group(fields={"shapes": Table(item=ListOf(item=Whole()))})})
    with pytest.raises(BadRequest, match=r"^option\.shapes\['x'\]\[1\]: .* got -4711") as error:
        body.clean({"option": {"shapes": {"x": [1, -4711]}}}, "the body")
    assert "4711" not in error.value.without_values


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: type(kind).__name__)
def test_the_check_takes_all_that_the_schema_allows_and_gives_nothing_else(kind):
    """The check is the more lenient, as it also takes other spellings, such as "1" for 1."""
    schema, taken = Draft4Validator(kind.schema()), 0
    for value in VALUES:
        try:
            cleaned = kind.clean(value, "top")
        except BadRequest:
            assert not schema.is_valid(value), value
        else:
            assert schema.is_valid(cleaned), value
            assert kind.clean(cleaned, "top") == cleaned
            taken += 1
    assert 0 < taken < len(VALUES)
