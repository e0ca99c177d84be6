"""The task of putting documents in order of how well they answer a query."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from inference.codecs.exchange import Runs, Target
from inference.codecs.json.writer import dumps
from inference.errors import BadRequest
from inference.schema.option_kinds import Choice, Flag, Group, Whole
from inference.schema.signature import Port, Signature
from inference.tasks.files import CONFIG, PROMPTS_CONFIG, TOKENIZER, Folder
from inference.tasks.scores import activate, best_of_rows
from inference.tasks.task import Preview, Reworded, SampleCall, TaskExchange
from inference.tasks.text.embedding.task import SIMILARITY
from inference.tasks.text.heads.classes import CLASSES
from inference.tasks.text.heads.exchange import HeadExchange
from inference.tasks.text.heads.task import (
    SHARED_SETTINGS,
    HeadSettings,
    HeadTask,
    count_classes,
)
from inference.tasks.text.requests import ONE_TEXT, Texts, read_items
from inference.tasks.text.tokens import Side
from inference.wording import quote

ROUTE = "/v1/rerank"
QUERY = "When does the ferry leave?"
DOCUMENTS = ["Lentils take twenty minutes.", "The ferry leaves at six.", "The fog has lifted."]
TOP_N = Whole("Give only the best so many documents.", 1)
RAW_SCORES = Flag("Give the model's logits, and not their sigmoid.")
RETURN_DOCUMENTS = Flag("Give each document's text with its score.")
# The functions that sentence-transformers may have saved, by the last part of their names.
SAVED_ACTIVATIONS = {"Identity": "none", "Sigmoid": "sigmoid"}
RANKING = Group(fields={"query": ONE_TEXT, "texts": Texts()}, required=("query", "texts"))
RANKING_PARAMETERS = {"top_n", "raw_scores", "return_documents", "truncate", "truncation"}


@dataclass
class Ranking(HeadExchange):
    top_n: int | None
    raw: bool | None  # For this and `side`, None leaves it to the version's settings.
    truncate: bool
    side: Side | None
    with_documents: bool
    document_tokens: int | None  # Each document is cut to so many, before it joins the query.

    def run(self, runs: Runs) -> list[Any]:
        logits = self.score_items(runs, self.truncate, self.side, self.document_tokens)[:, 0]
        is_raw = self.settings["activation"] == "none" if self.raw is None else self.raw
        return [logits if is_raw else activate(logits, "sigmoid"), logits]

    def memory_to_encode(self, outputs: Sequence[Any]) -> int:
        return 4 * self.memory() if self.with_documents else 0

    def ranked(self, outputs: Sequence[Any], spare: int = 0) -> list[tuple[int, float]]:
        """Returns each document's place and score. The logits give the order, as a sigmoid ties."""
        scores, logits = outputs
        return best_of_rows(scores[None], self.top_n and self.top_n + spare, logits[None])[0]

    def answer(self, outputs: Sequence[Any], spare: int = 0) -> list[dict[str, Any]]:
        return self._describe(self.ranked(outputs, spare), self.with_documents)

    def row_outputs(self, outputs: Sequence[Any]) -> dict[str, Any]:
        return {"score": outputs[0]}

    def preview(self, outputs: Sequence[Any]) -> Preview:
        return Preview(documents=self._describe(self.ranked(outputs), with_text=True))

    def _describe(self, ranked: list[tuple[int, float]], with_text: bool) -> list[dict[str, Any]]:
        if with_text:
            return [{"index": at, "score": each, "text": self.items[at][1]} for at, each in ranked]
        return [{"index": at, "score": score} for at, score in ranked]


class RerankTask(HeadTask):
    name = "rerank"
    noun = "documents to rerank"
    kind = "a reranker"
    head = CLASSES.head
    ranks = CLASSES.ranks
    lacking = (
        f"it has no {TOKENIZER} with a {CONFIG} that names a head with one score, and no such "
        "settings"
    )
    stated = Group(
        "How a reranker scores a query with a document. These override the version's files.",
        {
            "activation": Choice("What is applied to its score by default.", ("sigmoid", "none")),
            **SHARED_SETTINGS,
        },
    )
    parameters = Group(
        fields={
            "top_n": TOP_N,
            "raw_scores": RAW_SCORES,
            "return_documents": RETURN_DOCUMENTS,
            **CLASSES.parameters.fields,
        }
    )
    example = {"inputs": {"query": QUERY, "texts": DOCUMENTS}}
    row_inputs = ("query", "text")
    prompt = "The query on the first line,\nand then one document a line."
    verb = "Rerank"

    def fits(self, port: Port) -> bool:
        return super().fits(port) and count_classes(port) in (None, 1)

    def is_indicated(self, folder: Folder, signature: Signature) -> bool:
        """An export may leave the width of its output open, and then the labels give it."""
        if not super().is_indicated(folder, signature):
            return False
        labels = folder.json(CONFIG).get("id2label")
        has_one = isinstance(labels, dict) and len(labels) == 1
        return has_one or 1 in map(count_classes, signature.outputs.values())

    def find_activation(self, folder: Folder, classes: int) -> str:
        """This is the rule of sentence-transformers' CrossEncoder."""
        config = folder.json(CONFIG)
        section = config.get("sentence_transformers")
        saved = (
            folder.json(PROMPTS_CONFIG).get("activation_fn")
            or (section.get("activation_fn") if isinstance(section, dict) else None)
            or config.get("sbert_ce_default_activation_function")
            or "Sigmoid"
        )
        if activation := SAVED_ACTIVATIONS.get(str(saved).rpartition(".")[2]):
            return activation
        raise BadRequest(
            f"its activation function, {quote(str(saved))}, is not implemented; state `activation`"
        )

    def own_settings(self, shared: HeadSettings, stated: Mapping[str, Any]) -> Mapping[str, object]:
        if len(shared["labels"]) != 1:
            raise BadRequest(f"a reranker gives one score, and it has {len(shared['labels'])}")
        return {}

    def usage(self, model: str, version: str) -> str:
        return f'a query and documents at {ROUTE}, as the model "{model}:{version}"'

    def sample_call(self, target: Target) -> SampleCall:
        body = {"model": f"{target.model}:{target.version}", "query": QUERY, "documents": DOCUMENTS}
        return SampleCall("with a query and documents", ROUTE, json=body)

    def decode(
        self,
        target: Target,
        query: str,
        documents: Sequence[str],
        top_n: int | None = None,
        raw: bool | None = None,
        truncate: bool = True,
        side: Side | None = None,
        with_documents: bool = False,
        where: str = "texts[{}]",
        document_tokens: int | None = None,
    ) -> Ranking:
        pairs = [(query, document) for document in documents]
        options = top_n, raw, truncate, side, with_documents, document_tokens
        return Ranking(self.settings_of, target, pairs, f"the query with {where}", *options)

    def decode_inputs(
        self, target: Target, inputs: Any, parameters: Mapping[str, Any]
    ) -> TaskExchange:
        """Hugging Face's clients have no call for reranking, so those for pairs are taken too."""
        keys = inputs.keys() if isinstance(inputs, dict) else set()
        if keys & SIMILARITY.fields.keys():
            _refuse_others(parameters, RANKING_PARAMETERS - {"top_n", "return_documents"})
            given = SIMILARITY.clean(inputs, "inputs")
            query, documents = given["source_sentence"], given["sentences"]
            ranking = self._decode(target, query, documents, "sentences[{}]", parameters)
            return Reworded(ranking, lambda _, outputs: dumps(outputs[0].tolist()))
        if keys & RANKING.fields.keys() or CLASSES.why_unsupported(target.task_settings):
            _refuse_others(parameters, RANKING_PARAMETERS)
            given = RANKING.clean(inputs, "inputs")
            return self._decode(target, given["query"], given["texts"], "texts[{}]", parameters)
        _refuse_others(parameters, set(CLASSES.parameters.fields))
        return CLASSES.decode_inputs(target, inputs, parameters)

    def decode_rows(
        self, target: Target, columns: Sequence[list[str]], parameters: Mapping[str, Any]
    ) -> Ranking:
        """Each row has a query of its own, and they stay in their order."""
        _refuse_others(parameters, RANKING_PARAMETERS - {"top_n", "return_documents"})
        pairs = read_items([list(pair) for pair in zip(*columns, strict=True)], "inputs")
        return replace(
            self._decode(target, "", [], "", parameters), items=pairs, where="inputs[{}]"
        )

    def _decode(
        self,
        target: Target,
        query: str,
        documents: Sequence[str],
        where: str,
        parameters: Mapping[str, Any],
    ) -> Ranking:
        return self.decode(
            target,
            query,
            documents,
            top_n=parameters.get("top_n"),
            raw=parameters.get("raw_scores"),
            truncate=parameters.get("truncate", parameters.get("truncation", True)),
            with_documents=parameters.get("return_documents", False),
            where=where,
        )

    def playground_request(self, target: Target, body: bytes) -> tuple[object, Mapping[str, Any]]:
        """In a file with one request a line, tabs stand for the line breaks."""
        text = body.decode(errors="replace").strip()
        parts = map(str.strip, text.split("\n" if "\n" in text else "\t"))
        query, *documents = [part for part in parts if part] or [""]
        if not documents:
            raise BadRequest("give the query, and then the documents: one a line, or after tabs")
        return {"query": query, "texts": documents}, {}


def _refuse_others(parameters: Mapping[str, Any], applied: set[str]) -> None:
    if others := sorted(parameters.keys() - applied):
        raise BadRequest(
            f"parameters.{others[0]} has no meaning for these inputs, which take "
            + ", ".join(sorted(applied))
        )


RERANK = RerankTask()
