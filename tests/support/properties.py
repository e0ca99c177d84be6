"""Property tests that try a few examples in the quick set, and many in the whole suite."""

import inspect

import pytest
from hypothesis import given, settings

EXAMPLES = [pytest.param(20, id="few"), pytest.param(300, id="many", marks=pytest.mark.slow)]


def for_all(*strategies):
    """Stands in for Hypothesis's `given`. The strategies fill the test's last parameters."""

    def decorate(check):
        def test(examples, **arguments):
            settings(max_examples=examples)(given(*strategies)(check))(**arguments)

        # pytest reads the signature to find the fixtures and parameters that it must supply.
        names = ["examples", *list(inspect.signature(check).parameters)[: -len(strategies)]]
        test.__signature__ = inspect.Signature(
            [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names]
        )
        return pytest.mark.parametrize("examples", EXAMPLES)(test)

    return decorate
