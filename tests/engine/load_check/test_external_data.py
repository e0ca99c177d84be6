"""External data must be the model's own weights."""

import onnx
import pytest

from inference.engine.load_check.in_child import check
from inference.errors import LoadFailed
from tests.support import models
from tests.support.lfs import POINTER


def load(folder, weights, **entries):
    """As a worker loads a version that is stored already."""
    model = onnx.load_from_string(models.with_external_data(2)["model.onnx"])
    for key, value in entries.items():
        model.graph.initializer[0].external_data.add(key=key, value=str(value))
    models.write(folder, {"model.onnx": model.SerializeToString(), "model.onnx.data": weights})
    return next(check("0" * 64, str(folder / "model.onnx"), {}, None, str(folder)))


@pytest.mark.parametrize("entries", [{}, {"length": 8}, {"length": 8000}])
@pytest.mark.parametrize("pointer", [POINTER, b"\xef\xbb\xbf" + POINTER.replace(b"\n", b"\r\n")])
def test_a_pointer_is_not_read_as_weights(tmp_path, pointer, entries):
    with pytest.raises(LoadFailed, match=r"'model\.onnx\.data' is a Git LFS pointer"):
        load(tmp_path, pointer, **entries)


@pytest.mark.parametrize(
    ("size", "entries", "expected"), [(4, {}, 8), (12, {}, 8), (8, {"offset": 4, "length": 8}, 12)]
)
def test_a_file_of_the_wrong_length_is_refused(tmp_path, size, entries, expected):
    with pytest.raises(LoadFailed, match=f"has {size} bytes, and the model expects {expected}"):
        load(tmp_path, bytes(size), **entries)


@pytest.mark.parametrize(("size", "entries"), [(8, {}), (16, {"offset": 8}), (64, {"length": 8})])
def test_offsets_and_padding_are_allowed(tmp_path, size, entries):
    assert load(tmp_path, bytes(size), **entries)["stored_signature"]["inputs"]
