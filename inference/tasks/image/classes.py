"""A request of images that is answered with each image's best classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from inference.codecs.exchange import Runs
from inference.errors import BadRequest
from inference.tasks.image.exchange import CroppedImages, label_of
from inference.tasks.scores import activate, best_of_rows
from inference.tasks.task import Preview
from inference.wording import quote

USUAL_TOP = 5  # as in transformers' pipeline


class ImageClasses(CroppedImages):
    """Its options are `top_k` and `function_to_apply`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        output, embedding = self._settings["output"], self._settings.get("embedding")
        if not output and embedding:
            raise BadRequest(
                f"`top` and `top_k` rank classes, and this model gives an embedding "
                f"({quote(embedding)}), whose dimensions are not classes. Leave them out"
            )
        if not output:
            raise BadRequest(
                "ranking classes needs an output with a row of scores for each image. If there "
                "are several, state `output` in the version's image settings"
            )
        self._output = output

    def run(self, runs: Runs) -> list[Any]:
        return self._run_all(runs, [self._output])

    def answer(self, outputs: Sequence[Any], spare: int = 0) -> object:
        return self._as_sent(
            [
                [{"label": label_of(each), "score": each["score"]} for each in image]
                for image in self.predictions(outputs, spare)
            ]
        )

    def preview(self, outputs: Sequence[Any]) -> Preview:
        return self._with_picture(Preview(predictions=self.predictions(outputs)[0]))

    def predictions(self, outputs: Sequence[Any], spare: int = 0) -> list[list[dict[str, Any]]]:
        rows = outputs[0].astype(np.float64).reshape(len(self.files), -1)
        labels = self.target.labels(self._output)
        if labels and len(labels) != rows.shape[1]:
            raise BadRequest(
                f"the version has {len(labels)} labels, and the model has "
                f"{rows.shape[1]} classes, so they cannot be matched"
            )
        top = self.options.get("top_k", USUAL_TOP) + spare
        activation = self.options.get("function_to_apply", self._settings["scores"])
        every_score = activate(rows, activation)
        if (has_nan := np.isnan(every_score).any(axis=1)).any():
            raise BadRequest(f"image {has_nan.argmax()}: its scores have NaN, and cannot be ranked")
        return [
            [
                {"label": labels[index] if labels else None, "index": index, "score": score}
                for index, score in best
            ]
            for best in best_of_rows(every_score, top, rows)
        ]
