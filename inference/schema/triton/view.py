"""A model as Triton's clients and ensembles see it: through its config's `input` and `output`."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from inference.errors import BadRequest, blaming
from inference.schema.element_types import ElementType
from inference.schema.signature import Axis, Port, Signature, Tensors
from inference.schema.triton.messages import StoredConfig, config_of, enum_name
from inference.wording import quote, suggestion

type Run = Callable[[Tensors, Sequence[str]], list[Any]]


@dataclass(frozen=True)
class Reshape:
    """Both shapes have any batch axis, and -1 for dynamic axes, which correspond in their order."""

    source: tuple[int, ...]
    result: tuple[int, ...]

    def carry[Size: Axis](self, sizes: Sequence[Size]) -> tuple[Size | int, ...]:
        dynamic = (size for size, own in zip(sizes, self.source, strict=True) if own < 0)
        return tuple(next(dynamic) if size < 0 else size for size in self.result)

    def __call__(self, tensor: Any) -> Any:
        if not _fits(tensor.shape, self.source):
            raise BadRequest(
                f"its config expects the shape {list(self.source)}, got {list(tensor.shape)}"
            )
        return tensor.reshape(self.carry(tensor.shape))


@dataclass(frozen=True)
class TritonView:
    signature: Signature
    # What metadata shows, and a request that names none gets. Others can still be asked for.
    output_names: list[str]
    max_batch_size: int = 0  # 0 unless the config has one
    to_model: Mapping[str, Reshape] = field(default_factory=dict)  # by input
    from_model: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)  # by output
    ignored: Sequence[str] = ()  # the config's fields that do not fit this model, and do no harm

    @classmethod
    def of(cls, signature: Signature, stored: StoredConfig | None) -> Self:
        """Raises BadRequest if the config describes another model."""
        inputs, outputs = dict(signature.inputs), dict(signature.outputs)
        from_model: dict[str, Callable[[Any], Any]] = {}
        for name, port in outputs.items():
            if port.container == "sequence of maps":
                outputs[name] = Port(name, port.element, (None, None))
                from_model[name] = _ScoreMatrix(port.element)
        if not stored:
            seen = replace(signature, outputs=outputs) if from_model else signature
            return cls(seen, signature.output_names, from_model=from_model)

        config = config_of(stored)
        fitting = _Fitting(config.max_batch_size, [*inputs.values(), *outputs.values()])
        inputs, to_model = fitting.fit("input", config.input, inputs)
        outputs, reshapes = fitting.fit("output", config.output, outputs)
        for name, reshape in reshapes.items():
            if name in from_model:
                raise BadRequest(f"output {quote(name)} is a ZipMap, which cannot be reshaped")
            from_model[name] = Reshape(reshape.result, reshape.source)
        # An entry with no type only names a label file, and hides no other output.
        listed = [entry.name for entry in config.output if entry.data_type]
        return cls(
            replace(signature, inputs=inputs, outputs=outputs, output_shapes={}),
            listed or list(outputs),
            fitting.max_batch_size,
            to_model,
            from_model,
            list(dict.fromkeys(fitting.ignored)),
        )

    def run(self, run: Run, tensors: Tensors, names: Sequence[str]) -> list[Any]:
        """Takes tensors that fit this view's signature. `run` takes and gives the model's own."""
        if self.max_batch_size:
            self._check_rows(tensors)
        outputs = run(self.for_model(tensors) if self.to_model else tensors, names)
        if not self.from_model:
            return outputs
        return [self._for_caller(*pair) for pair in zip(names, outputs, strict=True)]

    def for_model(self, tensors: Tensors) -> Tensors:
        reshapes = self.to_model
        return {
            name: reshapes[name](tensor) if name in reshapes else tensor
            for name, tensor in tensors.items()
        }

    def passes_through(self, names: Iterable[str]) -> bool:
        """Says whether the model's own inputs, and its own outputs of these names, are all seen."""
        return not self.to_model and self.from_model.keys().isdisjoint(names)

    def _for_caller(self, name: str, output: Any) -> Any:
        if output is None or name not in self.from_model:
            return output
        with blaming(f"output {quote(name)}"):
            return self.from_model[name](output)

    def _check_rows(self, tensors: Mapping[str, Any]) -> None:
        first: tuple[int, Port] | None = None
        for name, tensor in tensors.items():
            port = self.signature.inputs[name]
            if port.has_default or not port.has_batch_axis:
                continue
            rows = tensor.shape[0]
            # Triton's clients may look for these words.
            if rows > self.max_batch_size:
                raise BadRequest(
                    f"inference request batch-size must be <= {self.max_batch_size}, which is the "
                    f"config's max_batch_size; {port.label} has {rows} rows"
                )
            first = first or (rows, port)
            if rows != first[0]:
                raise BadRequest(
                    f"{port.label} batch size does not match other inputs: it has {rows} rows, "
                    f"and {first[1].label} has {first[0]}"
                )


@dataclass(frozen=True)
class _ScoreMatrix:
    """Gives a ZipMap a column for each class, in the order of their names or numbers."""

    element: ElementType

    def __call__(self, rows: Sequence[Mapping[Any, float]]) -> Any:
        classes = sorted(rows[0]) if rows else []
        scores = np.array([[row[each] for each in classes] for row in rows], self.element.dtype)
        return scores.reshape(len(rows), len(classes))


class _Fitting:
    """Compares a config's entries with a model's ports."""

    def __init__(self, max_batch_size: int, ports: Sequence[Port]) -> None:
        self.ignored: list[str] = []
        self._batch = (-1,) if max_batch_size > 0 else ()
        tensors = (port for port in ports if port.container == "tensor" and not port.has_default)
        takes_batches = all(port.has_batch_axis or port.sizes is None for port in tensors)
        self.max_batch_size = max_batch_size if takes_batches else 0
        if self.max_batch_size != max_batch_size:
            self.ignored.append("max_batch_size")

    def fit(
        self, side: str, entries: Sequence[Any], ports: Mapping[str, Port]
    ) -> tuple[dict[str, Port], dict[str, Reshape]]:
        """Returns the ports as callers see them, and the way from each to the model's own."""
        seen: dict[str, Port] = {}
        reshapes: dict[str, Reshape] = {}
        for entry in entries:
            name = entry.name
            if name not in ports:
                raise BadRequest(
                    f"the model has no {side} {quote(name)}; {suggestion(name, ports)}"
                )
            with blaming(f"{side} {quote(name)}"):
                if name in seen:
                    raise BadRequest("it is listed twice")
                seen[name], reshape = self._fit_entry(side, entry, ports[name])
            if reshape:
                reshapes[name] = reshape
        if self.max_batch_size and not entries:
            # Triton completes such a config, and has no way to write a row that is one value.
            for name, port in ports.items():
                if port.container == "tensor" and port.sizes == (-1,) and not port.has_default:
                    assert port.shape
                    seen[name] = replace(port, shape=(*port.shape, 1))
                    reshapes[name] = Reshape((-1, 1), (-1,))
            return {**ports, **seen}, reshapes
        return seen | {name: port for name, port in ports.items() if name not in seen}, reshapes

    def _fit_entry(self, side: str, entry: Any, port: Port) -> tuple[Port, Reshape | None]:
        stated = enum_name(entry, "data_type")
        if entry.data_type and stated != data_type_of(port):
            raise BadRequest(f"its data_type is {stated}, and the model has {port.describe()}")
        if side == "input" and entry.optional and port.required:
            self.ignored.append("input.optional")
        is_reshaped = entry.HasField("reshape")
        if not (entry.dims or is_reshaped):
            return port, None
        outer = (*self._batch, *entry.dims)
        inner = (*self._batch, *entry.reshape.shape) if is_reshaped else outer
        if min((*outer, *inner), default=0) < -1:
            raise BadRequest("a size must be -1, for any, or from 0 up")
        if port.sizes == () and outer.count(1) == len(outer):
            inner = ()  # Triton has no scalars, and so `dims: [1]` stands for one.
        if _fixed_parts(outer) != _fixed_parts(inner):
            raise BadRequest(f"{list(outer)} cannot be reshaped to {list(inner)}")
        try:
            fitted = port.with_fixed_axes(inner, "its shape")
        except BadRequest:
            if side == "input" or is_reshaped:
                raise
            self.ignored.append("output.dims")  # Exporters often declare these wrongly.
            return port, None
        if outer == inner:
            return fitted, None
        assert fitted.shape is not None
        shape = Reshape(inner, outer).carry(fitted.shape)
        return replace(port, shape=shape), Reshape(outer, inner)


def data_type_of(port: Port) -> str:
    return "TYPE_STRING" if port.element.kind == "string" else f"TYPE_{port.element.v2_name}"


def _fits(shape: Sequence[int], sizes: Sequence[int]) -> bool:
    pairs = zip(shape, sizes, strict=False)
    return len(shape) == len(sizes) and all(size in (got, -1) for got, size in pairs)


def _fixed_parts(sizes: Sequence[int]) -> list[int]:
    """Returns the count of values between dynamic axes, which no reshape may change."""
    cuts = [at for at, size in enumerate(sizes) if size < 0]
    bounds = zip([-1, *cuts], [*cuts, len(sizes)], strict=True)
    return [math.prod(sizes[start + 1 : end]) for start, end in bounds]
