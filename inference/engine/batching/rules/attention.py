"""A transformer's fused operators. Those with a cache of past keys and values are not covered."""

from inference.engine.batching.errors import MISALIGNED, NodeUnproved
from inference.engine.batching.nodes import MICROSOFT, Node, Rule
from inference.engine.batching.sizes import size, unknown
from inference.engine.batching.values import Tensor


def _require_same_rows(node: Node, x: Tensor, *indices: int) -> None:
    for index in filter(node.has, indices):
        x.require_aligned(node.tensor(index), 0)


def _require_same_rows_or_one(node: Node, x: Tensor, index: int, rank: int) -> None:
    """Checks an input whose first axis, when it has `rank` axes, may be the batch or be 1."""
    if not node.has(index):
        return
    tensor = node.tensor(index)
    if tensor.axis is None and tensor.shape[0] == 1:
        return
    if tensor.rank != rank:
        raise NodeUnproved(MISALIGNED)
    x.require_aligned(tensor, 0)


def attention(node: Node) -> Tensor:
    query, value = node.batch_first(0, least_rank=3), node.tensor(2)
    _require_same_rows(node, query, 1, 2)
    is_shared_matrix = node.has(3) and node.tensor(3).axis is None and node.tensor(3).rank == 2
    if not is_shared_matrix:
        _require_same_rows_or_one(node, query, 3, rank=4)
    if query.rank == 4:
        return query.resized({3: value.shape[3]})
    head = value.shape[2].divided_by(size(node.attribute("kv_num_heads"))) or unknown()
    return query.resized({2: head * node.attribute("q_num_heads")})


def rotary_embedding(node: Node) -> Tensor:
    x = node.batch_first(0, least_rank=3)
    if node.has(3):
        node.shared(1)
        node.shared(2)
        _require_same_rows(node, x, 3)
    else:
        _require_same_rows(node, x, 1, 2)
    return x.with_shape(x.shape)


def projected_attention(node: Node) -> Tensor:
    x, weights = node.batch_first(0, least_rank=3), node.shared(1)
    if node.has(2):
        node.shared(2)
    if node.has(4):
        raise NodeUnproved("has past keys and values, which the proof does not follow")
    _require_same_rows(node, x, 3)
    _require_same_rows_or_one(node, x, 5, rank=4)
    if widths := node.attribute("qkv_hidden_sizes"):
        return x.resized({2: size(widths[2])})
    return x.resized({2: weights.shape[1].divided_by(size(3)) or unknown()})


def multi_head_attention(node: Node) -> Tensor:
    query, value = node.batch_first(0, least_rank=3), node.tensor(2)
    if node.has(3):
        node.shared(3)
    _require_same_rows(node, query, 1, 2, 4)
    _require_same_rows_or_one(node, query, 5, rank=4)
    width = value.shape[2] if value.rank == 3 else value.shape[1] * value.shape[3]
    return query.with_shape([*query.shape[:2], width])


def embed_and_normalise(node: Node) -> list[Tensor]:
    ids = node.batch_first(0)
    for index in filter(node.has, range(2, 7)):
        node.shared(index)
    _require_same_rows(node, ids, 1, 7)
    _require_same_rows_or_one(node, ids, 8, rank=2)
    embedded = ids.with_shape([*ids.shape, node.shared(2).shape[1]])
    return [embedded, ids.with_shape(ids.shape[:1]), embedded]


RULES = (
    Rule(
        "Attention",
        attention,
        "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision",
        inputs=4,
    ),
    Rule("RotaryEmbedding", rotary_embedding, "interleaved num_heads rotary_embedding_dim"),
    Rule(
        "Attention",
        projected_attention,
        "mask_filter_value num_heads qkv_hidden_sizes scale unidirectional",
        MICROSOFT,
        inputs=6,
    ),
    Rule(
        "MultiHeadAttention",
        multi_head_attention,
        "mask_filter_value num_heads scale unidirectional",
        MICROSOFT,
        inputs=6,
    ),
    Rule(
        "EmbedLayerNormalization",
        embed_and_normalise,
        "epsilon mask_index_type",
        MICROSOFT,
        inputs=9,
    ),
)
