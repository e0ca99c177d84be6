"""make reference: records how transformers and sentence-transformers answer the heads' samples."""

import json
import lzma
import warnings

import numpy as np
import torch
import transformers
from sentence_transformers import CrossEncoder

from tests.support import head_samples as samples

warnings.filterwarnings("ignore", "Tokenizer does not support real words")


def record_classes(classify, limit):
    items = [*samples.texts(limit)]
    items += [{"text": first, "text_pair": second} for first, second in samples.pairs(limit)]
    return {
        name or "default": classify(items, top_k=None, truncation=True, function_to_apply=name)
        for name in (None, "sigmoid", "none")
    }


def record_entities(tag, limit):
    """transformers has no windows for the strategy `none`, so that gets only the texts that fit."""
    recorded = {}
    for strategy in samples.STRATEGIES:
        options = {} if strategy == "none" else {"stride": limit // 4}
        recorded[strategy] = [
            tag(text, aggregation_strategy=strategy, **options)
            if options or len(tag.tokenizer(text).input_ids) <= limit
            else None
            for text in samples.texts(limit)
        ]
    return recorded


def record_real():
    ranker = CrossEncoder(samples.REAL["reranker"])
    ranks = [
        ranker.predict([(query, each) for each in samples.documents(512, query)], batch_size=1)
        for query in samples.queries(512)
    ]
    classify = transformers.pipeline("text-classification", samples.REAL["sst2"])
    tag = transformers.pipeline("token-classification", samples.REAL["ner"])
    return {
        "rerank": ranks,
        "classes": record_classes(classify, 512),
        "entities": record_entities(tag, 512),
    }


def tiny_pipeline(tokenizer, labels, per_token):
    def forward(input_ids, attention_mask, token_type_ids=None, **others):
        length = int(attention_mask.sum())
        ids = input_ids[0, :length].numpy()
        segments = np.zeros_like(ids) if token_type_ids is None else token_type_ids[0, :length]
        logits = samples.tiny_logits(ids, np.asarray(segments), len(labels), per_token)
        if per_token:
            logits = np.pad(logits, ((0, input_ids.shape[1] - length), (0, 0)))
        return {"logits": torch.tensor(logits)[None]}

    config = transformers.BertConfig(
        id2label=dict(enumerate(labels)), num_hidden_layers=0, hidden_size=12, vocab_size=1
    )
    head = "Token" if per_token else "Sequence"
    model = getattr(transformers, f"BertFor{head}Classification")(config)
    model.forward = forward
    task = "token-classification" if per_token else "text-classification"
    return transformers.pipeline(task, model, tokenizer=tokenizer)


def record_tiny(repository):
    limit = samples.TINY_TOKENS
    tokenizer = transformers.AutoTokenizer.from_pretrained(repository, model_max_length=limit)
    ranks = []
    for query in samples.queries(limit):
        # This is how CrossEncoder calls it. Alone, an empty second text would not count as one.
        documents = samples.documents(limit, query)
        encoded = tokenizer([query] * len(documents), documents, truncation="longest_first")
        ranks.append(
            [
                samples.tiny_logits(np.array(each.ids), np.array(each.type_ids), 1, False)[0]
                for each in encoded.encodings
            ]
        )
    located = tokenizer(
        samples.texts(limit), add_special_tokens=False, return_offsets_mapping=True, verbose=False
    )
    return {
        "spans": located.offset_mapping,
        "rerank": ranks,
        "classes": record_classes(tiny_pipeline(tokenizer, samples.MOODS, False), limit),
        "entities": record_entities(tiny_pipeline(tokenizer, samples.TAGS, True), limit),
    }


recorded = {name: record_tiny(repository) for name, repository in samples.TOKENIZERS.items()}
recorded["real"] = record_real()
text = json.dumps(recorded, default=lambda value: value.tolist())
rounded = json.loads(text, parse_float=lambda number: round(float(number), 6))
samples.REFERENCE.write_bytes(lzma.compress(json.dumps(rounded).encode()))
