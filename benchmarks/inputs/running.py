"""The parts of the benchmark, and the server that they share."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from benchmarks import servers
from benchmarks.inputs import photos, tables, texts
from benchmarks.inputs.timing import Bench
from benchmarks.scale import client_for

PARTS: dict[str, Callable[[Bench], Iterator[list[str]]]] = {
    "embedding": texts.embedding,
    "reranking": texts.reranking,
    "classes": texts.classes,
    "entities": texts.entities,
    "image-classes": photos.image_classes,
    "image-embedding": photos.image_embedding,
    "detection": photos.detection,
    "tables": tables.tables,
}


def measure_inputs(
    parts: Sequence[str], model_dir: Path, folder: Path, seconds: float, rounds: int
) -> Iterator[list[str]]:
    on_cpu = {"CUDA_VISIBLE_DEVICES": ""}
    with servers.ortsite(folder / "data", environment=on_cpu) as server, client_for(server) as api:
        bench = Bench(server, api, folder, model_dir, seconds, rounds)
        for part in parts:
            yield from PARTS[part](bench)
