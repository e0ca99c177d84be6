"""A request of images that is answered with one vector for each."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from inference.codecs.exchange import Runs
from inference.errors import BadRequest
from inference.schema.element_types import Array
from inference.tasks.image.exchange import CroppedImages
from inference.tasks.image.pooling import UNPOOLED, pool
from inference.tasks.outputs import check_embeddings, keep_dimensions
from inference.tasks.task import Preview
from inference.tasks.text.embedding.pooling import normalize
from inference.wording import quote


class ImageEmbeddings(CroppedImages):
    """Its options are `normalize` and `dimensions`. Its one output is the vectors, as float32."""

    def __post_init__(self) -> None:
        super().__post_init__()
        name, model = self._settings.get("embedding"), self.target.model
        if not name:
            raise BadRequest(
                f"{model}/{self.target.version} gives no embeddings: none of its outputs is known "
                "to be one. If one is, state `embedding` in the version's image settings"
            )
        self._output, self._pooling = name, self._settings.get("pooling", UNPOOLED)
        if not self._pooling:
            reason = self._settings.get("unpooled_because", "the model's files do not say how")
            raise BadRequest(
                f"output {quote(name)} must be pooled, and {reason}; state `pooling` in the "
                "version's image settings"
            )

    def run(self, runs: Runs) -> list[Any]:
        (rows,) = self._run_all(runs, [self._output], self._pool)
        rows = keep_dimensions(rows, self.options.get("dimensions"))
        check_embeddings(rows, "image {}")
        is_normalized = self.options.get("normalize", self._settings.get("normalize"))
        return [normalize(rows) if is_normalized else rows]

    def _pool(self, output: Array) -> Array:
        assert self._pooling
        return pool(output.astype(np.float32, copy=False), self._pooling, self._output)

    def answer(self, outputs: Sequence[Any], spare: int = 0) -> object:
        return self._as_sent(outputs[0])

    def preview(self, outputs: Sequence[Any]) -> Preview:
        return self._with_picture(Preview({"embedding": outputs[0][0]}))
