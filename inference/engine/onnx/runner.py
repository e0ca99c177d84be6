"""One ONNX Runtime session, run with NumPy arrays of any element type."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnxruntime as ort

from inference.engine.cuda.errors import device_failure, explain_guard
from inference.engine.cuda.ranges import check_ranges
from inference.engine.onnx.blanks import BlankCheck
from inference.engine.onnx.low_precision import run_low_precision
from inference.engine.onnx.runtime import (
    CUDA_PROVIDER,
    explain,
    is_out_of_memory,
    run_options,
)
from inference.errors import BadRequest, ServerError, TimedOut, TooLarge
from inference.schema.packed_strings import PackedStrings
from inference.schema.signature import Signature, Tensors, Value
from inference.wording import quote, shorten

Ranges = Mapping[str, Sequence[int]]

_UNWATCHED = run_options()


class Runner:
    """Owns one of the runtime's sessions. Several threads may run it at once."""

    def __init__(
        self, session: ort.InferenceSession, signature: Signature, ranges: Ranges | None = None
    ) -> None:
        """`ranges` has the lowest and highest index that a GPU may be given, for some inputs."""
        self.session, self._ranges = session, ranges
        self.is_spoilt = False  # A convolution has failed on a GPU, and its plan is suspect.
        # The public `run` first checks in Python what its native half checks again, at a third of
        # the cost of a tiny model's run. The runtime is pinned, and every test of a run uses this.
        self._run_natively: Callable[..., list[Any]] = session._sess.run
        self._signature = signature
        ports = (*signature.inputs.values(), *signature.outputs.values())
        self._on_gpu = CUDA_PROVIDER in session.get_providers()
        self._has_low_precision = any(port.element.is_low_precision for port in ports)
        self._takes_strings = any(
            port.element.kind == "string" for port in signature.inputs.values()
        )
        self._check = signature.blank_rules and BlankCheck(signature, signature.blank_rules)

    def run(
        self,
        tensors: Tensors,
        output_names: Sequence[str],
        options: ort.RunOptions = _UNWATCHED,
    ) -> list[Any]:
        if self._ranges:
            check_ranges(tensors, self._ranges)
        if self._check:
            return self._check.run(self._run, tensors, output_names, options)
        return self._run(tensors, output_names, options)

    def _run(
        self, tensors: Tensors, output_names: Sequence[str], options: ort.RunOptions
    ) -> list[Any]:
        if self._takes_strings:
            tensors = {name: self._for_runtime(value) for name, value in tensors.items()}
        try:
            if self._has_low_precision:
                return run_low_precision(
                    self.session, self._signature, output_names, tensors, options
                )
            return self._run_natively(output_names, tensors, options)
        except Exception as error:  # The runtime's exceptions share no base class.
            self.is_spoilt |= self._on_gpu and "Conv" in str(error)
            raise _blame(error, tensors, options, self._on_gpu) from None

    def _for_runtime(self, value: Value) -> Value:
        if type(value) is not PackedStrings:
            return value
        return np.asarray(value) if self._has_low_precision else value.cells


def _blame(
    error: Exception, tensors: Tensors, options: ort.RunOptions, on_gpu: bool
) -> ServerError:
    if options.terminate:
        return TimedOut("the run was stopped at the request's deadline")
    if on_gpu and (kind := device_failure(error)):
        return kind(
            f"the run failed on its device: {explain(error)}", "the run failed on its device"
        )
    if is_out_of_memory(error):
        return TooLarge("the run needed more memory than is left for it (--run-memory-limit)")
    shapes = ", ".join(
        f"{quote(name)} {list(value.shape) if hasattr(value, 'shape') else f'({len(value)} items)'}"
        for name, value in tensors.items()
    )
    reason = (on_gpu and explain_guard(str(error))) or explain(error)
    if "Unknown Category" in reason:
        reason = (
            "a column has a category that the model was not fitted with, and the runtime does not "
            f"say which. To allow that, fit OneHotEncoder with handle_unknown='ignore' ({reason})"
        )
    rejected, received = (
        "the model rejected these inputs",
        f"Shapes received: {shorten(shapes, 2000)}",
    )
    return BadRequest(f"{rejected}: {reason}. {received}", f"{rejected}. {received}")
