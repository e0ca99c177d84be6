"""Compares a conversion with the answers that the converter recorded from the original."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from inference.engine.onnx.runtime import explain, open_session
from inference.errors import BadRequest
from inference.schema.element_types import Array
from inference.schema.options import resolve
from inference.tasks.files import TOKENIZER
from inference.tasks.text.tokens import Encoder
from inference.wording import quote

# The most by which a value may differ, as a share of its output's largest value if that is over 1.
TOLERANCE = 2e-4


def compare(folder: str, has_model: bool) -> Iterator[dict[str, Any]]:
    """Runs in a child process."""
    export, answers = Path(folder, "export"), Path(folder, "answers")
    found: dict[str, Any] = {"texts": 0, "shapes": [], "difference": 0.0}
    if (export / TOKENIZER).exists():
        expected = json.loads((answers / "tokens.json").read_text())
        _compare_tokens(export / TOKENIZER, expected)
        found["texts"] = len(expected)
    if has_model:
        session = open_session(export / "model.onnx", resolve(None, {}), None, 1)
        for file in sorted(answers.glob("*.npz")):
            shape, difference = _compare_run(session, dict(np.load(file)))
            found["shapes"].append(shape)
            found["difference"] = max(found["difference"], difference)
        if not found["shapes"]:
            raise BadRequest("the converter recorded no answers to compare the export with")
    yield found


def _compare_tokens(path: Path, expected: Mapping[str, list[int]]) -> None:
    try:
        tokenizer = Encoder(path).tokenizer
    except ValueError as error:
        raise BadRequest(f"the {TOKENIZER} that was made cannot be read: {error}") from None
    for text, ids in expected.items():
        if list(tokenizer.encode(text).ids) != ids:
            raise BadRequest(f"the tokenizer differs from the original on {quote(text)}")


def _compare_run(session: Any, recorded: Mapping[str, Array]) -> tuple[str, float]:
    """Returns the shape of the first input, and the largest difference."""
    inputs = {port.name: recorded[port.name] for port in session.get_inputs()}
    names = [port.name for port in session.get_outputs()]
    shape = "x".join(map(str, next(iter(inputs.values())).shape))
    try:
        outputs = session.run(names, inputs)
    except Exception as error:  # The runtime's exceptions share no base class.
        raise BadRequest(f"the export fails on the shape {shape}: {explain(error)}") from None
    largest = 0.0
    for name, got in zip(names, outputs, strict=True):
        wanted = recorded[name]
        where = f"the export's {quote(name)} differs from the original's on the shape {shape}"
        if got.shape != wanted.shape:
            raise BadRequest(f"{where}: it is {list(got.shape)}, and not {list(wanted.shape)}")
        if wanted.ndim == 3 and "attention_mask" in recorded:  # Nothing reads the padding's rows.
            is_token = recorded["attention_mask"].astype(bool)
            got, wanted = got[is_token], wanted[is_token]
        difference = float(np.abs(got - wanted).max())
        limit = TOLERANCE * max(1.0, float(np.abs(wanted).max()))
        if not difference <= limit:  # A NaN fails too.
            raise BadRequest(f"{where} by {difference:.2g}, and the limit is {limit:.2g}")
        largest = max(largest, difference)
    return shape, largest
