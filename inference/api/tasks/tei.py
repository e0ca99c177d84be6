"""The calls of text-embeddings-inference: each one's body, and the exchange that it becomes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

from inference.api.tasks.embeddings import OPENAI_FIELDS, in_openai_form, read_texts
from inference.codecs.exchange import Exchange, Target
from inference.codecs.json.writer import dumps
from inference.errors import EmptyInput, TooLarge, WrongTask
from inference.schema.option_kinds import Body, Flag, Group, Option, Schema, Text, refusal
from inference.tasks.table import supported
from inference.tasks.task import Reworded, Task
from inference.tasks.text.embedding.embeddings import TokenVectors
from inference.tasks.text.embedding.task import DIMENSIONS, DIRECTION, TEXT
from inference.tasks.text.heads import rerank
from inference.tasks.text.heads.classes import CLASSES
from inference.tasks.text.prompts import PROMPT_NAME
from inference.tasks.text.requests import LARGEST_BODY, MOST_TEXTS, ONE_TEXT, Texts, check_count
from inference.tasks.text.tokens import Item
from inference.tasks.text.vocabulary import Decoding, Tokenizing

LARGEST_ID = 2**32 - 1
# Each token of the reply takes a hundred times the memory of its characters.
LARGEST_TO_TOKENIZE = 2 * 2**20
STRING: Schema = {"type": "string"}
IDS: Schema = {"type": "array", "items": {"type": "integer", "minimum": 0, "maximum": LARGEST_ID}}

type Fields = Mapping[str, Any]


def _batch(items: Any, where: str) -> list[Any]:
    if isinstance(items, list) and len(items) > MOST_TEXTS:
        raise TooLarge(f"{where}: batch size {len(items)} > maximum allowed {MOST_TEXTS}")
    return check_count(items, where)


def _batch_of(item: Schema) -> Schema:
    return {"type": "array", "items": item, "maxItems": MOST_TEXTS}


def _refuse_empty(items: Sequence[Any], where: str) -> None:
    for at, item in enumerate(items):
        if not item or item == ("", ""):
            raise EmptyInput(f"{where}[{at}] cannot be empty")


class Documents(Texts):
    def clean(self, value: Any, where: str) -> list[str]:
        return super().clean(_batch([value] if isinstance(value, str) else value, where), where)


class FilledTexts(Documents):
    def clean(self, value: Any, where: str) -> list[str]:
        texts = super().clean(value, where)
        _refuse_empty(texts, where)
        return texts


class Ids(Option):
    """One text's token ids, or an array of such arrays. It is cleaned to the latter."""

    def clean(self, value: Any, where: str) -> list[list[int]]:
        if not isinstance(value, list):
            raise refusal(where, "an array of token ids, or an array of such arrays", value)
        rows = _batch([value] if value and type(value[0]) is int else value, where)
        for at, ids in enumerate(rows):
            are_whole = isinstance(ids, list) and all(type(each) is int for each in ids)
            if not are_whole or not 0 <= min(ids, default=0) <= max(ids, default=0) <= LARGEST_ID:
                raise refusal(f"{where}[{at}]", "an array of token ids", ids)
        _refuse_empty(rows, where)
        return rows

    def value_schema(self) -> Schema:
        return {"anyOf": [IDS, _batch_of(IDS)]}


class TextsOrIds(Option):
    def clean(self, value: Any, where: str) -> list[Any]:
        has_ids = isinstance(value, list) and value and type(value[0]) in (int, list)
        return (Ids() if has_ids else FilledTexts()).clean(value, where)

    def value_schema(self) -> Schema:
        return {"anyOf": [STRING, _batch_of(STRING), IDS, _batch_of(IDS)]}


class Sequences(Option):
    """A text, a pair, or a batch of those as arrays. Two strings in an array are one pair.

    It is cleaned to the items, and whether they were a batch.
    """

    def clean(self, value: Any, where: str) -> tuple[list[Item], bool]:
        is_batch = isinstance(value, list) and (not value or isinstance(value[0], list))
        rows = _batch(value, where) if is_batch else [[value] if isinstance(value, str) else value]
        items = [
            self._item(row, f"{where}[{at}]" if is_batch else where) for at, row in enumerate(rows)
        ]
        _refuse_empty(items, where)
        return items, is_batch

    def _item(self, row: Any, where: str) -> Item:
        if not isinstance(row, list) or len(row) not in (1, 2):
            raise refusal(where, 'a text or a pair; a batch of texts is [["a"], ["b"]]', row)
        first, *second = (ONE_TEXT.clean(text, where) for text in row)
        return (first, *second) if second else first  # type: ignore[return-value]

    def value_schema(self) -> Schema:
        row: Schema = {"type": "array", "items": STRING, "minItems": 1, "maxItems": 2}
        return {"anyOf": [STRING, row, _batch_of(row)]}


@dataclass(frozen=True)
class Call:
    body: Body
    to_exchange: Callable[[Target, Fields], Exchange]
    task: Task | None  # that a version must have, or None if any with a tokenizer will do

    def decode(self, target: Target, sent: Fields) -> Exchange:
        """Keys that it does not know are passed over, as they are there, and are reported."""
        if self.task:
            self.task.settings_of(target)  # Being the wrong model explains more than a wrong key.
        fields = self.body.clean(sent, "the body")
        known = {name: fields[name] for name in fields if name in self.body.fields}
        exchange = self.to_exchange(target, known)
        if len(known) < len(fields):
            exchange.ignored = [*exchange.ignored, *self.body.others(fields)]
        return exchange


def _body(example: Fields, **fields: Option) -> Body:
    """The keys of the example are those that a request needs."""
    return Body(
        fields=fields,
        required=tuple(example),
        takes_others=True,
        example=example,
        largest=LARGEST_BODY,
    )


def text_settings(target: Target) -> tuple[Task, Fields]:
    """Returns the version's first task that takes text, and its settings."""
    task = next((each for each in supported(target.task_settings) if not each.file_input), TEXT)
    return task, task.settings_of(target)


def _embed(target: Target, fields: Fields) -> Exchange:
    request = {"input": fields["inputs"], "truncate": True, "normalize": True, **fields}
    return TEXT.decode(target, request, "inputs[{}]")


def _embed_all(target: Target, fields: Fields) -> Exchange:
    request = {"input": fields["inputs"], "truncate": True, **fields}
    return TokenVectors(TEXT.settings_of, target, request, "inputs[{}]")


def _embed_sparse(target: Target, fields: Fields) -> NoReturn:
    refused = f"{target.model}/{target.version} gives no sparse embeddings"
    raise WrongTask(f"{refused}, as SPLADE pooling is not implemented").adding(target.purpose)


def _embed_for_openai(target: Target, fields: Fields) -> Exchange:
    texts = FilledTexts().clean(read_texts(fields["input"]), "input")
    request = {"truncate": True, "normalize": True, **fields, "input": texts}
    exchange = in_openai_form(target, TEXT.decode(target, request), fields)
    if fields.get("model", target.model).partition(":")[0] != target.model:
        exchange.ignored = [*exchange.ignored, "model"]
    return exchange


def _compare(target: Target, fields: Fields) -> Exchange:
    inputs = fields["inputs"]
    if not inputs["source_sentence"]:
        raise EmptyInput("inputs.source_sentence cannot be empty")
    return TEXT.compare(target, inputs, fields.get("parameters", {}))


def _rerank(target: Target, fields: Fields) -> Exchange:
    _refuse_empty([(fields["query"], text) for text in fields["texts"]], "texts")
    return rerank.RERANK.decode(
        target,
        fields["query"],
        fields["texts"],
        raw=fields.get("raw_scores", False),
        truncate=fields.get("truncate", True),
        side=fields.get("truncation_direction"),
        with_documents=fields.get("return_text", False),
    )


def _predict(target: Target, fields: Fields) -> Exchange:
    items, is_batch = fields["inputs"]
    settings = CLASSES.settings_of(target)
    # That server applies a function to every model's logits, a regression's too.
    usual = "sigmoid" if len(settings["labels"]) == 1 else "softmax"
    activation = usual if settings["activation"] == "none" else settings["activation"]
    classes = CLASSES.decode(
        target,
        items,
        activation="none" if fields.get("raw_scores") else activation,
        truncate=fields.get("truncate", True),
        side=fields.get("truncation_direction"),
    )
    if is_batch:
        return classes
    return Reworded(classes, lambda inner, outputs: dumps(inner.answer(outputs)[0]))


TRUNCATION: dict[str, Option] = {
    "truncate": Flag("By default true. If false, a text over the model's limit is refused."),
    "truncation_direction": DIRECTION,
}
ONE_INPUT: Fields = {"inputs": "A sentence."}
FOR_TOKENS = _body(ONE_INPUT, inputs=TextsOrIds(), **TRUNCATION, prompt_name=PROMPT_NAME)
NORMALIZE = Flag("By default true, whatever the model's files say.")
RAW_SCORES = Flag("Give the model's logits.")

EMBED = Call(
    _body(ONE_INPUT, **FOR_TOKENS.fields, normalize=NORMALIZE, dimensions=DIMENSIONS), _embed, TEXT
)
EMBED_ALL = Call(FOR_TOKENS, _embed_all, TEXT)
EMBED_SPARSE = Call(FOR_TOKENS, _embed_sparse, None)
OPENAI = Call(
    _body(
        {"input": "A sentence."},
        **OPENAI_FIELDS | TRUNCATION | {"model": Text("Has no effect: the path names the model.")},
    ),
    _embed_for_openai,
    TEXT,
)
SIMILARITY = Call(
    _body(
        {"inputs": {"source_sentence": "A ferry.", "sentences": ["A boat.", "A lentil."]}},
        inputs=Group(
            fields={"source_sentence": ONE_TEXT, "sentences": FilledTexts()},
            required=("source_sentence", "sentences"),
        ),
        parameters=Group(fields={**TRUNCATION, "prompt_name": PROMPT_NAME}),
    ),
    _compare,
    TEXT,
)
RERANK = Call(
    _body(
        {"query": rerank.QUERY, "texts": rerank.DOCUMENTS},
        query=ONE_TEXT,
        texts=Documents(),
        **TRUNCATION,
        raw_scores=RAW_SCORES,
        return_text=rerank.RETURN_DOCUMENTS,
    ),
    _rerank,
    rerank.RERANK,
)
PREDICT = Call(
    _body(ONE_INPUT, inputs=Sequences(), **TRUNCATION, raw_scores=RAW_SCORES), _predict, CLASSES
)
TOKENIZE = Call(
    replace(
        _body(
            ONE_INPUT,
            inputs=FilledTexts(),
            add_special_tokens=Flag("By default true."),
            prompt_name=PROMPT_NAME,
        ),
        largest=LARGEST_TO_TOKENIZE,
    ),
    lambda target, fields: Tokenizing(text_settings(target)[1], fields),
    None,
)
DECODE = Call(
    _body({"ids": [1, 2]}, ids=Ids(), skip_special_tokens=Flag("By default true.")),
    lambda target, fields: Decoding(text_settings(target)[1], fields),
    None,
)
