"""The operators with which scikit-learn's text vectorisers are exported."""

from inference.engine.batching.errors import NodeUnproved
from inference.engine.batching.nodes import MICROSOFT, Node, Rule
from inference.engine.batching.sizes import size
from inference.engine.batching.values import PaddedTokens, Tensor


def change_case(node: Node) -> Tensor:
    if node.attribute("stopwords"):
        raise NodeUnproved("drops stop words, and so gives a shape that depends on values")
    x = node.tensor(0)
    if x.rank != 1:
        x.require_apart([0])  # The runtime takes a matrix only if it has one row.
    return x.with_shape(x.shape)


def tokenize(node: Node) -> PaddedTokens:
    texts = node.batch_first(0, least_rank=1)
    if node.attribute("mark") or any(length != 1 for length in texts.shape[1:]):
        raise NodeUnproved("puts padding or marks among a row's tokens")
    return PaddedTokens(texts.rearranged([0]), node.attribute("pad_value"), texts.rank + 1)


def count_ngrams(node: Node) -> Tensor:
    width = size(max(node.attribute("ngram_indexes")) + 1)
    tokens = node.inputs[0]
    if not isinstance(tokens, PaddedTokens):
        return node.batch_first(0).rearranged([0, width])
    # Padding comes after a row's tokens, so it changes no count unless it is itself counted.
    if tokens.rank != 2 or tokens.padding in node.attribute("pool_strings"):
        raise NodeUnproved("may count the padding, which depends on the longest text in the batch")
    return tokens.texts.rearranged([0, width])


RULES = (
    Rule("StringNormalizer", change_case, "case_change_action is_case_sensitive locale stopwords"),
    Rule(
        "TfIdfVectorizer",
        count_ngrams,
        "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes "
        "pool_int64s pool_strings weights",
    ),
    Rule(
        "Tokenizer", tokenize, "mark mincharnum pad_value separators tokenexp", MICROSOFT, inputs=1
    ),
)
