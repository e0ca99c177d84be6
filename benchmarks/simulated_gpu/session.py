"""A session that claims CUDA. It takes a simulated GPU's memory and time, and uses the CPU."""

import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort

from benchmarks.simulated_gpu import errors, graphs
from benchmarks.simulated_gpu.cards import Cards, Memory

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
ARCHITECTURES = (75, 80, 86, 89, 90, 120)  # that the runtime's wheel has code for
WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"
SHRINKING = "memory.enable_memory_arena_shrinkage"
TF32_BITS = np.uint32(0xFFFFE000)
WITHOUT_TENSOR_CORES = 4  # times as long

Shapes = tuple[tuple[str, tuple[int, ...]], ...]


class Session(ort.InferenceSession):  # type: ignore[misc]
    cards: Cards = None  # type: ignore[assignment]

    def __init__(
        self, model: Any, options: Any = None, providers: Sequence[Any] = (), **more: Any
    ) -> None:
        first = providers[0] if providers else CPU
        name, chosen = first if isinstance(first, tuple) else (first, {})
        if name != CUDA:
            super().__init__(model, options, providers or [CPU], **more)
            return
        options, chosen = options or ort.SessionOptions(), {"use_tf32": "1", **chosen}
        is_file = not isinstance(model, bytes)
        graph = onnx.load_from_string(Path(model).read_bytes() if is_file else model)
        # As in the runtime, a failed session keeps what it has taken for as long as it lives.
        self._on_device = OnDevice(self.cards, graph, chosen)
        self._on_device.load()
        if self.cards.settings.computes and graphs.make_gather_write_zeros(graph):
            if is_file:
                options.add_session_config_entry(WEIGHTS_FOLDER, str(Path(model).parent))
            model = graph.SerializeToString()
        super().__init__(model, options, [CPU], **more)
        self._on_device.on_cpu = self._sess  # type: ignore[has-type]
        self._sess, self._providers = self._on_device, [CUDA, CPU]
        self._provider_options = {CUDA: {"device_id": "0", **chosen}, CPU: {}}


class OnDevice:
    """Takes the place of a session's native half. Several threads may run it at once."""

    on_cpu: Any = None

    def __init__(self, cards: Cards, model: onnx.ModelProto, options: Mapping[str, str]) -> None:
        self._cards, self._options = cards, options
        self._gpu = int(options.get("device_id", 0))
        self._left, self._operators = graphs.assign_nodes(model)
        self._outline, self._weight_bytes = graphs.outline(model), graphs.weight_bytes(model)
        self._weights = Memory(cards, self._gpu)
        # By thread. What one thread's stream has used is not lent to another.
        self._streams: dict[int, Memory] = {}
        self._arenas: dict[int, Memory] = {}
        self._running: set[int] = set()
        self._needs: dict[Shapes, int] = {}
        self._answers: dict[object, list[Any]] = {}
        self._has_convolution = "Conv" in self._operators
        self._planning = threading.Lock() if self._has_convolution else nullcontext()
        self._last_shapes: Shapes | None = None
        self._planned_shapes: Shapes | None = None
        has_tf32 = options["use_tf32"] == "1"
        self._rounds = has_tf32 and bool(graphs.OF_LIBRARIES & self._operators.keys())
        is_half = any(each.data_type == each.FLOAT16 for each in model.graph.initializer)
        is_slow = self._has_convolution and is_half and not has_tf32
        self._slowness = WITHOUT_TENSOR_CORES if is_slow else 1

    def __getattr__(self, name: str) -> Any:
        return getattr(self.on_cpu, name)

    def load(self) -> None:
        cards = self._cards
        for name in self._options.keys() & cards.settings.unknown_options:
            raise RuntimeError(errors.unknown_option(name))
        cards.note_thread(self._gpu)
        if not cards.make_context(self._gpu):
            raise errors.no_context()
        if not self._weights.resize(self._weight_bytes if self._operators else 0):
            self._weights.resize(cards.free(self._gpu))
            raise errors.load_is_out_of_memory()
        self._meet_fault("load")

    def get_provider_graph_assignment_info(self) -> list[SimpleNamespace]:
        def nodes(operators: Counter[str]) -> list[SimpleNamespace]:
            return [SimpleNamespace(op_type=name) for name in operators.elements()]

        sides = {CUDA: self._operators, CPU: self._left}
        return [
            SimpleNamespace(ep_name=name, get_nodes=partial(nodes, operators))
            for name, operators in sides.items()
            if operators
        ]

    def run(self, names: Sequence[str], feed: Mapping[str, Any], options: Any) -> Any:
        shapes = tuple((name, getattr(value, "shape", ())) for name, value in feed.items())
        return self._run(shapes, options, partial(self._compute, names, feed, options))

    def run_with_ort_values(self, feed: Mapping[str, Any], names: list[str], options: Any) -> Any:
        shapes = tuple((name, tuple(value.shape())) for name, value in feed.items())
        return self._run(
            shapes, options, partial(self.on_cpu.run_with_ort_values, feed, names, options)
        )

    def _run(self, shapes: Shapes, options: Any, compute: Callable[[], Any]) -> Any:
        if not self._operators:
            return compute()
        thread = threading.get_native_id()
        self._running.add(thread)
        try:
            with self._planning:
                self._prepare(thread, shapes)
            self._cards.occupy(self._gpu, _rows(shapes), self._slowness)
            return compute()
        finally:
            self._running.discard(thread)
            if _arenas_to_shrink(options) == f"gpu:{self._gpu}":
                for idle in self._arenas.keys() - self._running:
                    self._arenas[idle].resize(0)

    def _prepare(self, thread: int, shapes: Shapes) -> None:
        cards = self._cards
        if thread not in self._streams:
            cards.note_thread(self._gpu)
            stream = Memory(cards, self._gpu)
            if not stream.resize(cards.settings.stream_bytes):
                raise errors.no_stream()
            self._streams[thread], self._arenas[thread] = stream, Memory(cards, self._gpu)
        # A convolution notes a new shape first, and plans for it afterwards.
        is_new, self._last_shapes = shapes != self._last_shapes, shapes
        if self._has_convolution and not is_new and shapes != self._planned_shapes:
            cards.is_broken = True
        self._meet_fault("run")
        own_kernels = self._operators.keys() - graphs.OF_LIBRARIES
        if own_kernels and cards.settings.architecture not in ARCHITECTURES:
            raise errors.no_kernel_image(min(own_kernels))
        arena, need = self._arenas[thread], self._need(shapes)
        if need > arena.size and not arena.resize(need):
            raise errors.arena_is_full(need, "Conv" if self._has_convolution else "MatMul")
        self._planned_shapes = shapes

    def _need(self, shapes: Shapes) -> int:
        if shapes not in self._needs and self._cards.settings.computes:
            self._needs[shapes] = graphs.largest_tensor_bytes(self._outline, dict(shapes))
        return self._needs.get(shapes, 0)

    def _meet_fault(self, stage: str) -> None:
        if self._cards.is_broken:
            raise errors.illegal_address()
        if fault := self._cards.take_fault(stage, self._operators):
            self._cards.is_broken = fault.is_sticky
            raise errors.by_name(fault.kind, fault.message)

    def _compute(self, names: Sequence[str], feed: Mapping[str, Any], options: Any) -> Any:
        if self._cards.settings.computes:
            if self._rounds:
                feed = {name: _as_tf32(value) for name, value in feed.items()}
            return self.on_cpu.run(names, feed, options)
        key = *names, *(value.shape[1:] for value in feed.values())
        if key not in self._answers:
            first = {name: value[:1] for name, value in feed.items()}
            self._answers[key] = self.on_cpu.run(names, first, options)
        rows = len(next(iter(feed.values())))
        return [each.repeat(rows, 0) for each in self._answers[key]]


def _rows(shapes: Shapes) -> int:
    return max((shape[0] for _, shape in shapes if shape), default=1)


def _arenas_to_shrink(options: Any) -> str:
    try:
        return str(options.get_run_config_entry(SHRINKING))
    except AttributeError, RuntimeError:  # There are no options, or they lack the entry.
        return ""


def _as_tf32(value: Any) -> Any:
    if getattr(value, "dtype", None) != np.float32:
        return value
    return np.asarray(value.view(np.uint32) & TF32_BITS).view(np.float32)
