"""The names of a version's classes. Child processes read them too, so this imports no Django."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from inference.catalogue.records import EVERY_OUTPUT, TritonSettings
from inference.tasks.labels import read_labels

type Labels = Callable[[str], Sequence[str]]


class OutputLabels:
    """Is a Target's `labels`. It reads each file once, suits any thread, and can be pickled."""

    def __init__(self, root: Path, triton_config: TritonSettings) -> None:
        self._root, self._files = root, triton_config.get("label_files", {})
        self._read: dict[str, Sequence[str]] = {}

    def __call__(self, output: str) -> Sequence[str]:
        name = self._files.get(output) or self._files.get(EVERY_OUTPUT)
        if name and name not in self._read:
            self._read[name] = read_labels(self._root / name)
        return self._read[name] if name else []


@dataclass(frozen=True)
class StepLabels:
    """Is a pipeline's `labels`. As in Triton, an output with none has those of its step's."""

    own: Labels
    sources: Mapping[str, tuple[int, str]]  # by tensor, the step and that model's output
    of_steps: Sequence[Labels]

    def __call__(self, output: str) -> Sequence[str]:
        if (labels := self.own(output)) or output not in self.sources:
            return labels
        index, name = self.sources[output]
        return self.of_steps[index](name)
