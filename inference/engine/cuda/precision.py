"""Finds the models for which the CUDA provider's `use_tf32` changes speed, and not precision.

With `use_tf32=0` the provider denies the tensor cores to every convolution, whatever its type.
"""

import onnx
from onnx import TensorProto

from inference.engine.cuda.inferred_types import operator
from inference.engine.cuda.scopes import find_scopes

CONVOLUTIONS = {"Conv", "ConvTranspose", "com.microsoft.FusedConv", "com.microsoft.NhwcConv"}

# These read `use_tf32`, which does nothing to them unless they compute in float32.
PRODUCTS = CONVOLUTIONS | {
    *("MatMul", "Gemm", "Einsum", "Attention", "DeformConv", "RNN", "GRU", "LSTM"),
    *(f"com.microsoft.{name}" for name in ("FusedMatMul", "Attention", "MultiHeadAttention")),
}

# No kernel of these reads `use_tf32`, and the runtime does not rewrite them into one that does.
# The subgraphs of If, Loop and Scan are looked at in their turn.
SAFE_IN_FLOAT32 = {
    *"""
    Abs Add And ArgMax ArgMin AveragePool BatchNormalization Cast CastLike Ceil Clip Compress Concat
    ConcatFromSequence Constant ConstantOfShape Cos CumSum DepthToSpace Div Dropout Elu Equal Erf
    Exp Expand Flatten Floor Gather GatherElements GatherND Gelu GlobalAveragePool GlobalMaxPool
    Greater GreaterOrEqual GridSample GroupNormalization HardSigmoid HardSwish Identity If
    InstanceNormalization IsInf IsNaN LRN LayerNormalization LeakyRelu Less LessOrEqual Log
    LogSoftmax Loop LpNormalization Max MaxPool Mean Min Mish Mod Mul Neg NonMaxSuppression NonZero
    Not OneHot Or PRelu Pad Pow RMSNormalization Range Reciprocal ReduceL1 ReduceL2 ReduceMax
    ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Reshape Resize RoiAlign Round
    Scan Scatter ScatterElements ScatterND Selu SequenceAt SequenceConstruct SequenceEmpty
    SequenceInsert SequenceLength Shape Sigmoid Sign SimplifiedLayerNormalization Sin Size Slice
    Softmax Softplus Softsign SpaceToDepth Split SplitToSequence Sqrt Squeeze Sub Sum Tanh Tile TopK
    Transpose Trilu Unsqueeze Upsample Where Xor
    """.split(),  # noqa: SIM905
    *(
        f"com.microsoft.{name}"
        for name in (
            *("BiasAdd", "BiasGelu", "BiasSplitGelu", "FastGelu", "Gelu", "QuickGelu"),
            *("EmbedLayerNormalization", "GroupNorm", "SkipGroupNorm", "SkipLayerNormalization"),
        )
    ),
}


def tf32_is_harmless(model: onnx.ModelProto) -> bool:
    """Says whether `use_tf32=1` would speed up a float16 convolution and change no float32 result.

    An operator that is not listed here, or a product whose type is not known, makes it False.
    """
    has_float16_convolution = False
    for scope in find_scopes(model):
        for node in scope.body.node:
            name = operator(node)
            if name in SAFE_IN_FLOAT32:
                continue
            # A product's first two inputs have one type, so it is enough to know either's.
            types = {scope[each].element for each in node.input[:2]} - {TensorProto.UNDEFINED}
            if name not in PRODUCTS or not types or TensorProto.FLOAT in types:
                return False
            has_float16_convolution |= name in CONVOLUTIONS and types == {TensorProto.FLOAT16}
    return has_float16_convolution
