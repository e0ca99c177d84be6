from tests.pipelines.conftest import without_leftovers

__all__ = ["without_leftovers"]
