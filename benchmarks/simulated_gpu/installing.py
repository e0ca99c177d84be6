"""Puts the simulated GPUs in the place of the real ones, in this process."""

import ctypes
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from benchmarks.simulated_gpu.cards import FOLDER_VARIABLE, Cards
from benchmarks.simulated_gpu.libraries import Driver, Nvml

Patch = Callable[[Any, str, Any], None]


def install() -> None:
    cards = Cards(Path(os.environ[FOLDER_VARIABLE]))
    replace_libraries(cards, setattr)

    class Loader(SourceFileLoader):
        def exec_module(self, module: ModuleType) -> None:
            super().exec_module(module)
            replace_runtime(cards, setattr)

    class Finder:
        """Leaves it to the program when the runtime is imported, and with which variables."""

        def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
            spec = PathFinder.find_spec(name) if name == "onnxruntime" else None
            if spec and spec.origin:
                spec.loader = Loader(name, spec.origin)
            return spec

    sys.meta_path.insert(0, Finder())


def replace_libraries(cards: Cards, patch: Patch) -> None:
    stand_ins = {"libcuda.so.1": Driver(cards), "libnvidia-ml.so.1": Nvml(cards)}

    class Library(ctypes.CDLL):
        def __new__(cls, name: str | None, *_: object, **__: object) -> Any:
            return stand_ins.get(str(name)) or super().__new__(cls)

    patch(ctypes, "CDLL", Library)


def replace_runtime(cards: Cards, patch: Patch) -> None:
    import onnxruntime as ort

    from benchmarks.simulated_gpu.session import CPU, CUDA, Session

    patch(Session, "cards", cards)
    patch(ort, "InferenceSession", Session)
    patch(ort, "get_available_providers", lambda: [CUDA, CPU])
    patch(ort, "preload_dlls", lambda: None)
