"""Tells the regions that TensorFlow runs at least as fast without us."""

from tf_plugin._regions import op_reader, reductions
from tf_plugin._regions.finder import Region

_PRODUCTS = "Conv2D", "Conv3D", "DepthwiseConv2dNative", "MatMul"
_FOLDED_ACTIVATIONS = "Relu", "Relu6", "Elu", "LeakyRelu"


def reason_to_leave(region: Region) -> str | None:
    first, *rest = [
        op for op in region.ops if op.type not in (*op_reader.TRANSPARENT, "StopGradient")
    ]
    if len(region.ops) == 1 and first.type in reductions.NAMES.keys() - reductions.SOFTMAXES:
        return "a reduction alone gains nothing"
    product = first.inputs[0]
    if (
        first.type == "BiasAdd"
        and product.op.type in _PRODUCTS
        and len(product.consumers()) == len(region.outputs) == 1
        and (not rest or (len(rest) == 1 and rest[0].type in _FOLDED_ACTIVATIONS))
    ):
        return f"TensorFlow fuses it into the {product.op.type}"
    return None
