"""Runs a text model on rows of tokens, in as few runs as is safe. Every text task uses this."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from inference.codecs.exchange import Runs, Target
from inference.engine.merging import MaskedInputs
from inference.errors import BadRequest
from inference.schema.element_types import Array
from inference.schema.signature import Port
from inference.tasks.text.mask_check import MaskCheck
from inference.tasks.text.model_files import fixed_width
from inference.tasks.text.template import Row
from inference.tasks.text.tokens import Encoder, group_by_length
from inference.wording import quote


def run_rows(
    target: Target, runs: Runs, encoder: Encoder, rows: Sequence[Row], name: str, per_token: bool
) -> Iterator[tuple[list[int], Array]]:
    """Yields the places of each run's rows, and the output of that name.

    The output has a vector for each row or, with `per_token`, for each token and all the padding.
    """
    for places, tensors in _plan_runs(target, runs, rows, encoder.mask_check(name)):
        (output,) = runs.run(tensors, [name])
        expected = tensors["input_ids"].shape[: 1 + per_token]
        if output.shape == expected and not per_token:  # A reranker may give one number a row.
            output = output[:, None]
        if output.shape[:-1] != expected:
            raise BadRequest(
                f"output {quote(name)} has the shape {list(output.shape)}, and not a vector for "
                f"each of {list(expected)}; check the version's text settings"
            )
        yield places, output


def _plan_runs(
    target: Target, runs: Runs, rows: Sequence[Row], check: MaskCheck
) -> Iterator[tuple[list[int], Mapping[str, Array]]]:
    """Texts of different lengths share a run only if padding is shown to be harmless."""
    ports, lengths = target.signature.inputs, [len(row.ids) for row in rows]
    has_mask, one_row = "attention_mask" in ports, target.takes_one_row("input_ids")
    fixed = fixed_width(target.signature)
    if not has_mask and fixed > min(lengths, default=fixed):
        raise BadRequest(f"the model has no mask, and so takes exactly {fixed} tokens")
    # At a fixed width, a text gets the same padding whatever shares its run.
    is_checked = has_mask and not fixed and not one_row
    may_pad = partial(check.allows, partial(_tensors, ports))
    groups = group_by_length(lengths, runs.on_gpu, has_mask, one_row)
    if is_checked:
        widths = ({lengths[at] for at in group} for group in groups)
        if not all(len(each) == 1 or may_pad(each, runs.run) for each in widths):
            groups = group_by_length(lengths, runs.on_gpu, False, one_row)
    for group in groups:
        tensors = _tensors(ports, [rows[at] for at in group], fixed or lengths[group[0]])
        is_masked = is_checked and not check.has_failed
        yield group, MaskedInputs(tensors, may_pad) if is_masked else tensors


def _tensors(ports: Mapping[str, Port], rows: Sequence[Row], width: int) -> dict[str, Array]:
    """The padding is zeros in every input, as it is when the queue adds more."""
    ids, mask, segments = np.zeros((3, len(rows), width), np.int64)
    for at, row in enumerate(rows):
        length = len(row.ids)
        ids[at, :length], mask[at, :length] = row.ids, 1
        if row.segments:
            segments[at, :length] = row.segments
    made = {"input_ids": ids, "attention_mask": mask, "token_type_ids": segments}
    if "position_ids" in ports:
        made["position_ids"] = np.arange(width) * mask
    return {
        name: matrix.astype(ports[name].element.dtype, copy=False)
        for name, matrix in made.items()
        if name in ports
    }
