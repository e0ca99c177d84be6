"""Reads the signature of a real model that has two named axes."""

import onnx

from inference.engine.load_check.inspection import read_signature
from inference.engine.onnx.runtime import open_session
from inference.schema.options import Options
from tests.support import models

MODEL = models.times(2, ["batch", "S"])


def signature(options=None):
    return read_signature(
        open_session(MODEL, options or Options(), None, 1), onnx.load_from_string(MODEL)
    )


def overriding(name, **more):
    return Options(session_options={"free_dimension_overrides": {name: 1}, **more})
