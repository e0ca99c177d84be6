"""A version must take the calls that the alias's present version takes."""

import numpy as np
import pytest

from tests.support import models
from tests.support.clients import ok, refused
from tests.support.models import INT64, build, node, tensor
from tests.support.registry import Model


@pytest.mark.parametrize(
    ("content", "difference"),
    [
        (models.times(2, [3]), "input 'x' was float32[-1], and is now float32[3]"),
        (models.identity(INT64), "output 'y' was float32[-1], and is now int64[-1]"),
        (
            build([node("Add", "x z", "y")], [tensor("x"), tensor("z")], [tensor("y")]),
            "'z' (float32[-1]) is now required",
        ),
        (
            build([node("Neg", "x", "w")], [tensor("x")], [tensor("w")]),
            "output 'y' (float32[-1]) is gone",
        ),
    ],
    ids=["narrower", "type", "new input", "lost output"],
)
def test_a_signature_that_would_break_callers_needs_its_own_override(api, content, difference):
    model = Model(api, models.times(2), content)
    refused(model.move("2", override=["examples"]), 409, difference)
    assert ok(model.move("2", override=["signature"]))["version"] == "2"
    assert ok(api.post(f"{model.url}/aliases/production/rollback"))["version"] == "1"


def test_a_lost_default_and_newly_tied_axes_break_callers(api):
    def concatenating(axis, *more):
        nodes = [node("Concat", "a b", "both", axis=0), node("Mul", "both k", "y")]
        return build(
            nodes,
            [tensor("a"), tensor("b", [axis]), *more],
            [tensor("y", [None])],
            k=np.float32([2]),
        )

    model = Model(api, concatenating("M", tensor("k", [1])), concatenating("N"))
    refused(model.move("2"), 409, "input 'k' (float32[1]) is gone", "'a' and 'b' must now agree")
