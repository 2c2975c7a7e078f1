"""The element-wise ops of a region. cc/core/elementwise/formulas-inl.h has their formulas."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from tf_plugin._regions.program import Value
from tf_plugin._tf.graphs.own_rules import sum_to_shape

# Computes the operands' gradients from the result's gradient, the result and the operands.
Derivative = Callable[..., Sequence[Value | None]]


class Operation(NamedTuple):
    raw_ops: str  # The op types that TensorFlow emits for it, separated by spaces.
    arity: int  # An op with several operands broadcasts them.
    portable: Callable[..., tf.Tensor]
    derivative: Derivative | None = None
    commutes: bool = False
    truth_operands: int = 0  # How many of the first operands are bools.
    gives_truth: bool = False
    float64_derivative: Derivative | None = None  # Set if TensorFlow's formula differs in float64.


def _unary(
    raw_ops: str, portable: Callable[..., tf.Tensor], slope: Callable[..., Value]
) -> Operation:
    return Operation(raw_ops, 1, portable, lambda g, out, x: [slope(g, out, x)])


def _comparison(
    raw_op: str, portable: Callable[..., tf.Tensor], commutes: bool = False
) -> Operation:
    return Operation(raw_op, 2, portable, commutes=commutes, gives_truth=True)


def _logic(raw_op: str, arity: int, portable: Callable[..., tf.Tensor]) -> Operation:
    return Operation(raw_op, arity, portable, None, arity == 2, arity, gives_truth=True)


def _test(raw_op: str, portable: Callable[..., tf.Tensor]) -> Operation:
    return Operation(raw_op, 1, portable, gives_truth=True)


def _rounding(dtype: tf.DType) -> Operation:
    return _unary("", lambda x: tf.cast(x, dtype), lambda g, *_: g)


def _either(first: Value, g: Value) -> list[Value]:
    return [first("where", g, 0), first("where", 0, g)]


def _chain(g: Value, *slopes: Value | float) -> Value:
    """`g` times each slope in turn, but 0 wherever `g` is 0, even if a slope is not finite.

    A branch that `where` drops sends back zeros, and so does a result that nothing uses.
    """
    for slope in slopes:
        if isinstance(slope, Value) and not _is_finite_constant(slope):
            g = slope("multiply_no_nan", g)
        else:
            g = g * slope
    return g


def _over(g: Value, divisor: Value) -> Value:
    """`g / divisor`, with the zeros of `_chain`."""
    if _is_finite_constant(divisor) and divisor.program.nodes[divisor.index].constant != 0:
        return g / divisor
    return _chain(g, divisor("reciprocal"))


def _is_finite_constant(value: Value) -> bool:
    node = value.program.nodes[value.index]
    return node.op == "constant" and math.isfinite(node.constant)


def _multiply_no_nan(g: Value, _: Value, x: Value, y: Value) -> list[Value]:
    # A finite `g` stays where `y` is 0, so that the next derivative is right there.
    overruled = y("equal", 0)("logical_and", (g - g)("not_equal", 0))
    return [_chain(overruled("where", 0, g), y), _chain(g, x)]


def _pow(g: Value, out: Value, x: Value, y: Value) -> list[Value]:
    exponent = y.program.nodes[y.index]
    lower = exponent.constant - 1 if exponent.op == "constant" else y - 1
    return [_chain(g, y, x("pow", lower)), _chain(g, out, x("greater", 0)("where", x, 1)("log"))]


def _xlogy(g: Value, _: Value, x: Value, y: Value) -> list[Value]:
    is_zero, slope = x("equal", 0), y("log")
    if tf.__version__.startswith("2.21."):  # Its own gradient is 0 there.
        slope = is_zero("where", 0, slope)
    return [_chain(g, slope), _chain(g, is_zero("where", 0, x / y))]


def _tanh_in_the_tails(g: Value, _: Value, x: Value) -> list[Value]:
    return [_chain(g, 4, (x * 2)("sigmoid"), (x * -2)("sigmoid"))]


def _erf(x: tf.Tensor) -> tf.Tensor:
    # In float64 the stock op gives NaN for infinities.
    return tf.math.erf(tf.clip_by_value(x, -30, 30))


def _sum_to(x: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    return sum_to_shape(_broadcast_like(x, like), like)


def _broadcast_like(x: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    return tf.broadcast_to(x, tf.broadcast_dynamic_shape(tf.shape(x), tf.shape(like)))


_ERF_SLOPE = 2 / math.sqrt(math.pi)
_SELU_SCALE, _SELU_FLOOR = 1.0507009873554805, 1.7580993408473768

TABLE = {
    "add": Operation("Add AddV2 BiasAdd AddN", 2, tf.add, lambda g, *_: [g, g], commutes=True),
    "subtract": Operation("Sub", 2, tf.subtract, lambda g, *_: [g, -g]),
    "multiply": Operation(
        "Mul", 2, tf.multiply, lambda g, _, x, y: [_chain(g, y), _chain(g, x)], commutes=True
    ),
    "multiply_no_nan": Operation("MulNoNan", 2, tf.math.multiply_no_nan, _multiply_no_nan),
    "divide": Operation(
        "RealDiv Div", 2, tf.divide, lambda g, _, x, y: [_over(g, y), _chain(g, -x / y / y)]
    ),
    "divide_no_nan": Operation(
        "DivNoNan",
        2,
        tf.math.divide_no_nan,
        lambda g, out, x, y: [
            y("equal", 0)("where", 0, _over(g, y)),
            _chain(g, (-out)("divide_no_nan", y)),
        ],
    ),
    "squared_difference": Operation(
        "SquaredDifference",
        2,
        tf.math.squared_difference,
        lambda g, _, x, y: [_chain(g, 2, x - y), -_chain(g, 2, x - y)],
        commutes=True,
    ),
    "pow": Operation("Pow", 2, tf.pow, _pow),
    "floormod": Operation(
        "FloorMod", 2, tf.math.floormod, lambda g, _, x, y: [g, _chain(g, -(x / y)("floor"))]
    ),
    "xlogy": Operation("Xlogy", 2, tf.math.xlogy, _xlogy),
    "maximum": Operation(
        "Maximum",
        2,
        tf.maximum,
        lambda g, _, x, y: _either(x("greater_equal", y), g),
        commutes=True,
    ),
    "minimum": Operation(
        "Minimum", 2, tf.minimum, lambda g, _, x, y: _either(x("less_equal", y), g), commutes=True
    ),
    "negative": _unary("Neg", tf.negative, lambda g, *_: -g),
    "abs": _unary("Abs", tf.abs, lambda g, _, x: _chain(g, x("sign"))),
    "sign": _unary("Sign", tf.sign, lambda g, *_: g.program.apply("broadcast_like", 0, g)),
    "square": _unary("Square", tf.square, lambda g, _, x: _chain(g, x * 2)),
    "sqrt": _unary("Sqrt", tf.sqrt, lambda g, out, _: _over(g, out + out)),
    "rsqrt": _unary("Rsqrt", tf.math.rsqrt, lambda g, out, _: _chain(g, out, out * out, -0.5)),
    "reciprocal": _unary(
        "Reciprocal Inv", tf.math.reciprocal, lambda g, out, _: _chain(-g, out, out)
    ),
    "floor": Operation("Floor", 1, tf.floor),
    "ceil": Operation("Ceil", 1, tf.math.ceil),
    "round": Operation("Round Rint", 1, tf.round),
    "exp": _unary("Exp", tf.exp, lambda g, out, _: _chain(g, out)),
    "expm1": _unary("Expm1", tf.math.expm1, lambda g, _, x: _chain(g, x("exp"))),
    "log": _unary("Log", tf.math.log, lambda g, _, x: _over(g, x)),
    "log1p": _unary("Log1p", tf.math.log1p, lambda g, _, x: _over(g, x + 1)),
    "sin": _unary("Sin", tf.sin, lambda g, _, x: _chain(g, x("cos"))),
    "cos": _unary("Cos", tf.cos, lambda g, _, x: _chain(-g, x("sin"))),
    "atan": _unary("Atan", tf.atan, lambda g, _, x: _over(g, x * x + 1)),
    "atan2": Operation(
        "Atan2",
        2,
        tf.atan2,
        lambda g, _, y, x: [_chain(g, x / (x * x + y * y)), _chain(g, -y / (x * x + y * y))],
    ),
    "sinh": _unary("Sinh", tf.sinh, lambda g, _, x: _chain(g, x("cosh"))),
    "cosh": _unary("Cosh", tf.cosh, lambda g, _, x: _chain(g, x("sinh"))),
    "tanh": _unary("Tanh", tf.tanh, lambda g, out, _: _chain(g, 1 - out * out))._replace(
        float64_derivative=_tanh_in_the_tails
    ),
    "sigmoid": _unary("Sigmoid", tf.sigmoid, lambda g, out, _: _chain(g, out, 1 - out)),
    "erf": _unary("Erf", _erf, lambda g, _, x: _chain(g, _ERF_SLOPE, (-(x * x))("exp"))),
    "erfc": _unary("Erfc", tf.math.erfc, lambda g, _, x: _chain(g, -_ERF_SLOPE, (-(x * x))("exp"))),
    "relu": _unary("Relu", tf.nn.relu, lambda g, _, x: x("greater", 0)("where", g, 0)),
    "relu6": _unary(
        "Relu6",
        tf.nn.relu6,
        lambda g, _, x: x("greater", 0)("logical_and", x("less", 6))("where", g, 0),
    ),
    "leaky_relu": Operation(
        "LeakyRelu",
        2,
        lambda x, slope: tf.where(x > 0, x, x * slope),
        lambda g, _, x, slope: [x("greater", 0)("where", g, g * slope), None],
    ),
    "elu": _unary("Elu", tf.nn.elu, lambda g, out, _: out("less", 0)("where", g * (out + 1), g)),
    "selu": _unary(
        "Selu",
        tf.nn.selu,
        lambda g, out, _: _chain(g, out("less", 0)("where", out + _SELU_FLOOR, _SELU_SCALE)),
    ),
    "softplus": _unary("Softplus", tf.nn.softplus, lambda g, _, x: _chain(g, x("sigmoid"))),
    "softsign": _unary(
        "Softsign", tf.nn.softsign, lambda g, _, x: _over(g, (x("abs") + 1)("square"))
    ),
    "to_float16": _rounding(tf.float16),
    "to_bfloat16": _rounding(tf.bfloat16),
    "is_nan": _test("IsNan", tf.math.is_nan),
    "is_inf": _test("IsInf", tf.math.is_inf),
    "is_finite": _test("IsFinite", tf.math.is_finite),
    "equal": _comparison("Equal", tf.equal, commutes=True),
    "not_equal": _comparison("NotEqual", tf.not_equal, commutes=True),
    "less": _comparison("Less", tf.less),
    "less_equal": _comparison("LessEqual", tf.less_equal),
    "greater": _comparison("Greater", tf.greater),
    "greater_equal": _comparison("GreaterEqual", tf.greater_equal),
    "logical_and": _logic("LogicalAnd", 2, tf.logical_and),
    "logical_or": _logic("LogicalOr", 2, tf.logical_or),
    "logical_not": _logic("LogicalNot", 1, tf.logical_not),
    "where": Operation(
        "SelectV2 Select",
        3,
        tf.where,
        lambda g, _, first, *__: [None, *_either(first, g)],
        truth_operands=1,
    ),
    "stop_gradient": Operation("StopGradient", 1, tf.stop_gradient),
    # These two read only the shape of their second operand. Gradients sum each to its own shape.
    "broadcast_like": Operation("ZerosLike OnesLike", 2, _broadcast_like, lambda g, *_: [g, None]),
    "sum_to": Operation("", 2, _sum_to, lambda g, _, x, like: [g("broadcast_like", x), None]),
}
ROUNDING_OPS = {tf.float16: "to_float16", tf.bfloat16: "to_bfloat16"}
SHAPE_OPS = "broadcast_like", "sum_to"
NAME_OF_RAW_OP = {raw: name for name, entry in TABLE.items() for raw in entry.raw_ops.split()}
