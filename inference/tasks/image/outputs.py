"""A request of images that is answered with the model's own outputs."""

from collections.abc import Sequence
from typing import Any

from inference.codecs.exchange import Runs
from inference.tasks.image.exchange import CroppedImages
from inference.tasks.outputs import check_embeddings
from inference.tasks.task import Preview


class ImageOutputs(CroppedImages):
    def run(self, runs: Runs) -> list[Any]:
        names = self.target.signature.output_names
        outputs = self._run_all(runs, names)
        if embedding := self._settings.get("embedding"):
            check_embeddings(outputs[names.index(embedding)], "image {}")
        return outputs

    def answer(self, outputs: Sequence[Any], spare: int = 0) -> dict[str, Any]:
        return dict(zip(self.target.signature.output_names, outputs, strict=True))

    def preview(self, outputs: Sequence[Any]) -> Preview:
        return self._with_picture(Preview(self.answer(outputs)))
